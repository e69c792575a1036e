---
- name: Install uv
  podplay.tpu.stage:
    name: uv
  tags: [podplay_uv]
