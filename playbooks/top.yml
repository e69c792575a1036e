---
- name: Watch a run's workers
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Watch a run's workers
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: top, rolespec_validate: false}
