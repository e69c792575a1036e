---
- name: Give the command that forwards a worker's ports
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Give the command that forwards a worker's ports
      ansible.builtin.import_role: {name: podplay.tpu.workers, tasks_from: forward, rolespec_validate: false}
