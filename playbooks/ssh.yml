---
- name: Give the command that logs in to a worker
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  strategy: linear
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Give the command that logs in to a worker
      ansible.builtin.import_role:
        name: podplay.tpu.workers
        tasks_from: ssh
