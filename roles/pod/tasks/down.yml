---
- name: Delete a pod
  podplay.tpu.stage:
    name: pods.down
  run_once: true
  register: podplay_result
