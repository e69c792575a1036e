---
- name: Register the hosts
  podplay.tpu.register_host:
  connection: local
  tags: [podplay_workers, podplay_forward, podplay_each_host]

- name: Give the command that forwards a worker's ports
  podplay.tpu.run_step:
    name: forward
  connection: local
  register: podplay_result
  tags: [podplay_workers, podplay_forward]
