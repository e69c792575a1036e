---
- name: Check out the pinned code
  podplay.tpu.stage:
    name: checkout
  connection: local
  register: podplay_checkout
  tags: [podplay_checkout]
