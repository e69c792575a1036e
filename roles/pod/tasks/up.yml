---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_pod, podplay_up, podplay_each_host]

- name: Bring a pod up
  podplay.tpu.stage:
    name: up
  register: podplay_result
  tags: [podplay_pod, podplay_up]
