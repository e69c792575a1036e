---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_job, podplay_cancel, podplay_each_host]

- name: Cancel a run
  podplay.tpu.stage:
    name: cancel
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_cancel]
