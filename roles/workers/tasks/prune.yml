---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_workers, podplay_prune, podplay_each_host]

- name: Delete old runs and environments
  podplay.tpu.stage:
    name: prune
  connection: local
  register: podplay_result
  tags: [podplay_workers, podplay_prune]
