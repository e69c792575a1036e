---
- name: Capture and gather a run's traces
  podplay.tpu.stage:
    name: profile.capture
  run_once: true
  register: podplay_result
