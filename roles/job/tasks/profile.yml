---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_job, podplay_profile, podplay_each_host]

- name: Capture and gather a run's traces
  podplay.tpu.stage:
    name: profile
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_profile]
