---
- name: Install uv
  podplay.tpu.stage:
    name: uv.install
  run_once: true
