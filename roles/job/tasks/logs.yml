---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_job, podplay_logs, podplay_each_host]

- name: Show a run's logs
  podplay.tpu.stage:
    name: logs
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_logs]
