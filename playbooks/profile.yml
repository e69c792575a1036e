---
- name: Capture and gather a run's traces
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  strategy: linear
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Capture and gather a run's traces
      ansible.builtin.import_role:
        name: podplay.tpu.job
        tasks_from: profile
