---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_workers, podplay_cp, podplay_each_host]

- name: Copy files to or from the workers
  podplay.tpu.stage:
    name: cp
  connection: local
  register: podplay_result
  tags: [podplay_workers, podplay_cp]
