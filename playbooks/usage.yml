---
- name: Account for the use of pods
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Account for the use of pods
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: usage, rolespec_validate: false}
