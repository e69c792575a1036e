---
- name: Cancel a run
  podplay.tpu.stage:
    name: cancel.cancel
  run_once: true
  register: podplay_result
