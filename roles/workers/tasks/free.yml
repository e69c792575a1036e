---
- name: Free the chips
  podplay.tpu.stage:
    name: free.free
  run_once: true
  register: podplay_result
