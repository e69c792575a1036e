---
- name: Give the command that logs in to a worker
  podplay.tpu.stage:
    name: commands.connection
  run_once: true
  register: podplay_result
