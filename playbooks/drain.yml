---
- name: Drain a pod
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Drain a pod
      ansible.builtin.import_role: {name: podplay.tpu.workers, tasks_from: drain, rolespec_validate: false}
