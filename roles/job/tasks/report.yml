---
- name: Register the hosts
  podplay.tpu.register_host:
  connection: local
  tags: [podplay_job, podplay_report, podplay_each_host]

- name: Write a report on a run
  podplay.tpu.run_step:
    name: report
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_report]
