---
- name: Show a run's logs
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Show a run's logs
      ansible.builtin.import_role:
        name: podplay.tpu.job
        tasks_from: logs
