---
- name: Show a run's logs
  podplay.tpu.stage:
    name: logs.show
  run_once: true
  register: podplay_result
