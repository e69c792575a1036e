---
- name: Prepare the operating system
  podplay.tpu.stage:
    name: host.apply
  run_once: true
  register: podplay_result
