---
- name: Install uv
  podplay.tpu.stage:
    name: uv
  connection: local
  tags: [podplay_uv]
