---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_job, podplay_cancel, podplay_each_host]

- name: Cancel a run
  podplay.tpu.stage:
    name: cancel
  register: podplay_result
  tags: [podplay_job, podplay_cancel]
