---
- name: Install the packages
  podplay.tpu.stage:
    name: venv
  register: podplay_venv
  tags: [podplay_venv]
