---
- name: Register the hosts
  podplay.tpu.register_host:
  connection: local
  tags: [podplay_job, podplay_tensorboard, podplay_each_host]

- name: Open TensorBoard on runs
  podplay.tpu.run_step:
    name: tensorboard
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_tensorboard]
