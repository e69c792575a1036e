---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_workers, podplay_cp, podplay_each_host]

- name: Copy files to or from the workers
  podplay.tpu.stage:
    name: cp
  register: podplay_result
  tags: [podplay_workers, podplay_cp]
