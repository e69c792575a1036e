---
- name: Delete old runs and environments
  podplay.tpu.stage:
    name: prune.prune
  run_once: true
  register: podplay_result
