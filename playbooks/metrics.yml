---
- name: Plot the metrics of runs
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Plot the metrics of runs
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: metrics, rolespec_validate: false}
