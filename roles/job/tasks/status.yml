---
- name: Say how a run stands
  podplay.tpu.stage:
    name: status.show
  run_once: true
  register: podplay_result
