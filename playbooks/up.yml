---
- name: Bring a pod up
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Bring a pod up
      ansible.builtin.import_role: {name: podplay.tpu.pod, tasks_from: up, rolespec_validate: false}
