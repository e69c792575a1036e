---
- name: Bring a preempted run back
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  strategy: linear
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Bring a preempted run back
      ansible.builtin.import_role:
        name: podplay.tpu.job
        tasks_from: recover
