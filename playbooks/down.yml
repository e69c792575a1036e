---
- name: Delete a pod
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  strategy: linear
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Delete a pod
      ansible.builtin.import_role:
        name: podplay.tpu.pod
        tasks_from: down
