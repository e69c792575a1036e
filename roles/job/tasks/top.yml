---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_job, podplay_top, podplay_each_host]

- name: Watch a run's workers
  podplay.tpu.stage:
    name: top
  register: podplay_result
  tags: [podplay_job, podplay_top]
