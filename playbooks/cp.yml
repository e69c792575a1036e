---
- name: Copy files to or from the workers
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  strategy: linear
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Copy files to or from the workers
      ansible.builtin.import_role:
        name: podplay.tpu.workers
        tasks_from: cp
