---
- name: Show every task's stack
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Show every task's stack
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: stacks, rolespec_validate: false}
