---
- name: Say how a run stands
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Say how a run stands
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: status, rolespec_validate: false}
