---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_job, podplay_status, podplay_each_host]

- name: Say how a run stands
  podplay.tpu.stage:
    name: status
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_status]
