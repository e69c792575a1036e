---
- name: Capture and gather a run's traces
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Capture and gather a run's traces
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: profile, rolespec_validate: false}
