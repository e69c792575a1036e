---
- name: Copy files to or from the workers
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Copy files to or from the workers
      ansible.builtin.import_role: {name: podplay.tpu.workers, tasks_from: cp, rolespec_validate: false}
