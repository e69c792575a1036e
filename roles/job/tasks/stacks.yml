---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_job, podplay_stacks, podplay_each_host]

- name: Show every task's stack
  podplay.tpu.stage:
    name: stacks
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_stacks]
