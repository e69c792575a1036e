---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_job, podplay_top, podplay_each_host]

- name: Watch a run's workers
  podplay.tpu.stage:
    name: top
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_top]
