---
- name: Check out the pinned code
  podplay.tpu.stage:
    name: checkout.update
  run_once: true
  register: podplay_checkout
