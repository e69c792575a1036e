---
- name: Collect a run's logs and output
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Collect a run's logs and output
      ansible.builtin.import_role:
        name: podplay.tpu.job
        tasks_from: collect
