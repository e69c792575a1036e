---
- name: Delete old runs and environments
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Delete old runs and environments
      ansible.builtin.import_role: {name: podplay.tpu.workers, tasks_from: prune, rolespec_validate: false}
