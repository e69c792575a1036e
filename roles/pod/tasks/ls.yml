---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_pod, podplay_ls, podplay_each_host]

- name: List the pods
  podplay.tpu.stage:
    name: ls
  connection: local
  register: podplay_result
  tags: [podplay_pod, podplay_ls]
