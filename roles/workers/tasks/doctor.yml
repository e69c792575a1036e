---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_workers, podplay_doctor, podplay_each_host]

- name: Check the pod
  podplay.tpu.stage:
    name: doctor
  connection: local
  register: podplay_result
  tags: [podplay_workers, podplay_doctor]
