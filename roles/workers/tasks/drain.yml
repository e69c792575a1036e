---
- name: Register the hosts
  podplay.tpu.register_host:
  connection: local
  tags: [podplay_workers, podplay_drain, podplay_each_host]

- name: Drain a pod
  podplay.tpu.run_step:
    name: drain
  connection: local
  register: podplay_result
  tags: [podplay_workers, podplay_drain]
