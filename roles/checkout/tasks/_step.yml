---
- name: Check out the pinned code
  podplay.tpu.stage:
    name: checkout
  register: podplay_checkout
  tags: [podplay_checkout]
