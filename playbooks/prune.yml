---
- name: Delete old runs and environments
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  strategy: linear
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Delete old runs and environments
      ansible.builtin.import_role:
        name: podplay.tpu.workers
        tasks_from: prune
