---
- name: Open a Python prompt on the whole pod
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Open a Python prompt on the whole pod
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: shell, rolespec_validate: false}
