---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_workers, podplay_doctor, podplay_each_host]

- name: Check the pod
  podplay.tpu.stage:
    name: doctor
  register: podplay_result
  tags: [podplay_workers, podplay_doctor]
