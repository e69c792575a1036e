---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_job, podplay_recover, podplay_each_host]

- name: Bring a preempted run back
  podplay.tpu.stage:
    name: recover
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_recover]
