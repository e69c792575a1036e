---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_job, podplay_debug, podplay_each_host]

- name: Attach to a paused task
  podplay.tpu.stage:
    name: debug
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_debug]
