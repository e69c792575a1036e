---
- name: Bring a pod up
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  strategy: linear
  run_once: true
  vars:
    __podplay_group: tpu
  tasks:
    - name: Bring a pod up
      ansible.builtin.import_role:
        name: podplay.tpu.pod
        tasks_from: up
