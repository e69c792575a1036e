---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_workers, podplay_prune, podplay_each_host]

- name: Delete old runs and environments
  podplay.tpu.stage:
    name: prune
  register: podplay_result
  tags: [podplay_workers, podplay_prune]
