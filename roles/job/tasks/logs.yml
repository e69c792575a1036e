---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_job, podplay_logs, podplay_each_host]

- name: Show a run's logs
  podplay.tpu.stage:
    name: logs
  register: podplay_result
  tags: [podplay_job, podplay_logs]
