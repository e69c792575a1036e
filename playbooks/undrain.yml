---
- name: Let a drained pod take runs again
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Let a drained pod take runs again
      ansible.builtin.import_role: {name: podplay.tpu.workers, tasks_from: undrain, rolespec_validate: false}
