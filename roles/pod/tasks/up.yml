---
- name: Bring a pod up
  podplay.tpu.stage:
    name: pods.up
  run_once: true
  register: podplay_result
