---
- name: Run a command on the workers
  podplay.tpu.stage:
    name: commands.execute
  run_once: true
  register: podplay_result
