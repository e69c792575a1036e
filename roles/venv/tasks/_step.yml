---
- name: Install the packages
  podplay.tpu.stage:
    name: venv
  connection: local
  register: podplay_venv
  tags: [podplay_venv]
