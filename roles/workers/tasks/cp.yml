---
- name: Copy files to or from the workers
  podplay.tpu.stage:
    name: chores.copy
  run_once: true
  register: podplay_result
