---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_job, podplay_runs, podplay_each_host]

- name: List the runs that this machine remembers
  podplay.tpu.stage:
    name: runs
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_runs]
