---
- name: Collect a run's logs and output
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Collect a run's logs and output
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: collect, rolespec_validate: false}
