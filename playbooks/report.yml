---
- name: Write a report on a run
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Write a report on a run
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: report, rolespec_validate: false}
