---
- name: Register the hosts
  podplay.tpu.register_host:
  connection: local
  tags: [podplay_job, podplay_metrics, podplay_each_host]

- name: Plot the metrics of runs
  podplay.tpu.run_step:
    name: metrics
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_metrics]
