---
- name: Check the pod
  podplay.tpu.stage:
    name: doctor.examine
  run_once: true
  register: podplay_result
