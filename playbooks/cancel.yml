---
- name: Cancel a run
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Cancel a run
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: cancel, rolespec_validate: false}
