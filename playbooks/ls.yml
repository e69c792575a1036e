---
- name: List the pods
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: List the pods
      ansible.builtin.import_role: {name: podplay.tpu.pod, tasks_from: ls, rolespec_validate: false}
