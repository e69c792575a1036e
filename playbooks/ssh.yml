---
- name: Give the command that logs in to a worker
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Give the command that logs in to a worker
      ansible.builtin.import_role: {name: podplay.tpu.workers, tasks_from: ssh, rolespec_validate: false}
