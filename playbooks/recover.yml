---
- name: Bring a preempted run back
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Bring a preempted run back
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: recover, rolespec_validate: false}
