---
- name: Free the chips
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Free the chips
      ansible.builtin.import_role: {name: podplay.tpu.workers, tasks_from: free, rolespec_validate: false}
