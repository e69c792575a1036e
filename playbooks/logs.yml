---
- name: Show a run's logs
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Show a run's logs
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: logs, rolespec_validate: false}
