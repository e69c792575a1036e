---
- name: Pin the code and claim the workers
  podplay.tpu.stage:
    name: plan
  connection: local
  tags: [podplay_plan]
