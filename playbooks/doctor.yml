---
- name: Check the pod
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  strategy: linear
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Check the pod
      ansible.builtin.import_role:
        name: podplay.tpu.workers
        tasks_from: doctor
