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

- name: Drain the pod, and wait for its running job
  ansible.builtin.import_tasks: drain.yml
  vars:
    podplay_reason: "{{ (__podplay_found.earlier_drain or __podplay_found.drain).reason }}"
    podplay_wait: true

- name: Remember the waiting runs that have secrets
  ansible.builtin.set_fact:
    __podplay_fragile: "{{ podplay_result.queued_with_secrets }}"

- name: Leave the pod alone if a reboot would fail a waiting run
  when: __podplay_fragile | length > 0 and not podplay_force | default(false) | bool
  block:
    - name: Let it take runs again
      ansible.builtin.import_tasks: undrain.yml
      when: __podplay_found.earlier_drain is none

    - name: Say which runs those are
      ansible.builtin.fail:
        msg: >-
          The pod {{ __podplay_next_pod }} was not rebooted, as {{ __podplay_fragile | join(', ') }} would
          lose their secrets. Repeat this once they have run, or set podplay_force to fail them.

- name: Upgrade the packages
  ansible.builtin.apt: {update_cache: true, upgrade: safe, lock_timeout: 900}
  become: true
  when: podplay_patch_tasks is not defined

- name: Apply the site's own patches
  ansible.builtin.include_tasks: "{{ podplay_patch_tasks | realpath }}"
  when: podplay_patch_tasks is defined

- name: Reboot
  ansible.builtin.reboot: {reboot_timeout: 1800}
  become: true

- name: Check the pod
  ansible.builtin.import_tasks: doctor.yml
  when: not ansible_check_mode

- name: Let it take runs again, unless it was drained before
  ansible.builtin.import_tasks: undrain.yml
  when: __podplay_found.earlier_drain is none
