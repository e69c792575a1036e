---
- name: Look at the result
  hosts: tpu
  gather_facts: false
  check_mode: true
  tasks:
    - name: Apply the role
      ansible.builtin.include_role:
        name: "podplay.tpu.{{ role_under_test }}"

    - name: Find what it made
      ansible.builtin.stat:
        path: "{{ role_product }}"
      register: product
      failed_when: not product.stat.exists
