---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_host, podplay_each_host]

- name: Prepare the operating system
  podplay.tpu.stage:
    name: host
  register: podplay_result
  tags: [podplay_host]
