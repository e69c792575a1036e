---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_job, podplay_diff, podplay_each_host]

- name: Show what differs between runs
  podplay.tpu.stage:
    name: diff
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_diff]
