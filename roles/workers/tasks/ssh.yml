---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_workers, podplay_ssh, podplay_each_host]

- name: Give the command that logs in to a worker
  podplay.tpu.stage:
    name: ssh
  register: podplay_result
  tags: [podplay_workers, podplay_ssh]
