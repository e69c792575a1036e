---
- name: Check the pod
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Check the pod
      ansible.builtin.import_role: {name: podplay.tpu.workers, tasks_from: doctor, rolespec_validate: false}
