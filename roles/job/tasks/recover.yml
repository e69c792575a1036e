---
- name: Bring a preempted run back
  podplay.tpu.stage:
    name: recover.once
  run_once: true
  register: podplay_result
