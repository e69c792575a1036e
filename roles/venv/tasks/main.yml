---
- name: Install the packages
  podplay.tpu.stage:
    name: venv.sync
  run_once: true
  register: podplay_venv
