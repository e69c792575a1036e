---
- name: List the pods
  podplay.tpu.stage:
    name: pods.ls
  run_once: true
  register: podplay_result
