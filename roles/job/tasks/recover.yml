---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_job, podplay_recover, podplay_each_host]

- name: Bring a preempted run back
  podplay.tpu.stage:
    name: recover
  register: podplay_result
  tags: [podplay_job, podplay_recover]
