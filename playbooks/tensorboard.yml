---
- name: Open TensorBoard on runs
  hosts: "{{ lookup('podplay.tpu.hosts') }}"
  gather_facts: false
  strategy: linear
  vars:
    __podplay_group: tpu
  tasks:
    - name: Open TensorBoard on runs
      ansible.builtin.import_role: {name: podplay.tpu.job, tasks_from: tensorboard, rolespec_validate: false}
