---
- name: Register the hosts
  podplay.tpu.register_host:
  connection: local
  tags: [podplay_job, podplay_shell, podplay_each_host]

- name: Open a Python prompt on the whole pod
  podplay.tpu.run_step:
    name: shell
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_shell]
