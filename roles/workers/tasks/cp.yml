---
- name: Copy files to or from the workers
  podplay.tpu.stage:
    name: cp.copy
  run_once: true
  register: podplay_result
