---
- name: Say how a run stands
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Say how a run stands
      ansible.builtin.import_role:
        name: podplay.tpu.job
        tasks_from: status
