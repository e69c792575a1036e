---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_job, podplay_collect, podplay_each_host]

- name: Collect a run's logs and output
  podplay.tpu.stage:
    name: collect
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_collect]
