---
- name: Give the command that logs in to a worker
  podplay.tpu.stage:
    name: chores.connection
  run_once: true
  register: podplay_result
