---
- name: Wait for a run to end
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Wait for a run to end
      ansible.builtin.import_role:
        name: podplay.tpu.job
        tasks_from: wait
