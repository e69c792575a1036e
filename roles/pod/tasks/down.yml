---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_pod, podplay_down, podplay_each_host]

- name: Delete a pod
  podplay.tpu.stage:
    name: down
  connection: local
  register: podplay_result
  tags: [podplay_pod, podplay_down]
