---
- name: Wait for a run to end
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Wait for a run to end
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: wait, rolespec_validate: false}
