---
- name: Attach to a paused task
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Attach to a paused task
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: debug, rolespec_validate: false}
