---
- name: Try the role in check mode first
  hosts: tpu
  gather_facts: false
  check_mode: true
  tasks:
    - name: Apply the role
      ansible.builtin.include_role:
        name: "podplay.tpu.{{ role_under_test }}"

    - name: Find that it made nothing
      ansible.builtin.stat:
        path: "{{ role_product }}"
      register: product
      failed_when: product.stat.exists
