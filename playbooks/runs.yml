---
- name: List the runs that this machine remembers
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: List the runs that this machine remembers
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: runs, rolespec_validate: false}
