---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_pod, podplay_up, podplay_each_host]

- name: Bring a pod up
  podplay.tpu.stage:
    name: up
  connection: local
  register: podplay_result
  tags: [podplay_pod, podplay_up]
