---
- name: Run a command on the workers
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Run a command on the workers
      ansible.builtin.import_role: {name: podplay.tpu.workers, tasks_from: exec, rolespec_validate: false}
