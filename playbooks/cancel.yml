---
- name: Cancel a run
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Cancel a run
      ansible.builtin.import_role:
        name: podplay.tpu.job
        tasks_from: cancel
