---
- name: Pin the code and claim the workers
  podplay.tpu.stage:
    name: plan
  tags: [podplay_plan]
