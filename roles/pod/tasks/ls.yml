---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_pod, podplay_ls, podplay_each_host]

- name: List the pods
  podplay.tpu.stage:
    name: ls
  register: podplay_result
  tags: [podplay_pod, podplay_ls]
