---
- name: Run a command on the workers
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  strategy: linear
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Run a command on the workers
      ansible.builtin.import_role:
        name: podplay.tpu.workers
        tasks_from: exec
