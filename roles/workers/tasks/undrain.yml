---
- name: Register the hosts
  podplay.tpu.register_host:
  connection: local
  tags: [podplay_workers, podplay_undrain, podplay_each_host]

- name: Let a drained pod take runs again
  podplay.tpu.run_step:
    name: undrain
  connection: local
  register: podplay_result
  tags: [podplay_workers, podplay_undrain]
