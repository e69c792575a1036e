---
- name: Show what differs between runs
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Show what differs between runs
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: diff, rolespec_validate: false}
