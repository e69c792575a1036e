---
- name: Collect a run's logs and output
  podplay.tpu.stage:
    name: attach.collect
  run_once: true
  register: podplay_result
