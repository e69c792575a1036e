---
- name: Use one role alone
  hosts: tpu
  gather_facts: false
  tasks:
    - name: Apply the role
      ansible.builtin.include_role:
        name: "podplay.tpu.{{ role_under_test }}"
