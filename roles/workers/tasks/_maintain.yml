---
# A failure leaves the pod drained, and the pods after it as they were.
- name: Look whether the pod is drained already
  ansible.builtin.import_tasks: drain.yml
  check_mode: true
  vars:
    podplay_reason: "{{ podplay_maintenance_reason | default('maintenance') }}"

- name: Remember that
  ansible.builtin.set_fact:
    __podplay_found: "{{ podplay_result }}"

- name: Empty the pod
  ansible.builtin.import_tasks: _maintain_empty.yml

- name: Upgrade the packages
  ansible.builtin.apt: {update_cache: true, upgrade: safe, lock_timeout: 900}
  become: true
  when: podplay_patch_tasks is not defined

- name: Apply the site's own patches
  ansible.builtin.include_tasks: "{{ podplay_patch_tasks | realpath }}"
  when: podplay_patch_tasks is defined

- name: Look again, as runs may have been queued meanwhile
  ansible.builtin.import_tasks: _maintain_empty.yml

- name: Reboot
  ansible.builtin.reboot: {reboot_timeout: 1800}
  become: true

- name: Check the pod
  ansible.builtin.import_tasks: doctor.yml
  when: not ansible_check_mode

- name: Let it take runs again, unless it was drained before
  ansible.builtin.import_tasks: undrain.yml
  when: __podplay_found.earlier_drain is none
