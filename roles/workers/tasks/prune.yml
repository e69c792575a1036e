---
- name: Delete old runs and environments
  podplay.tpu.stage:
    name: chores.prune
  run_once: true
  register: podplay_result
