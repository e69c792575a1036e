---
- name: Delete a pod
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Delete a pod
      ansible.builtin.import_role: {name: podplay.tpu.pod, tasks_from: down, rolespec_validate: false}
