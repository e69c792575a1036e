---
- name: Register the hosts
  podplay.tpu.register_host:
  connection: local
  tags: [podplay_job, podplay_usage, podplay_each_host]

- name: Account for the use of pods
  podplay.tpu.run_step:
    name: usage
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_usage]
