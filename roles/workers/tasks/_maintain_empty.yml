---
- name: Drain the pod, and wait for its running job
  ansible.builtin.import_tasks: drain.yml
  vars:
    podplay_reason: "{{ (__podplay_found.earlier_drain or __podplay_found.drain).reason }}"
    podplay_wait: true

- name: Remember the waiting runs that would not outlast a reboot
  ansible.builtin.set_fact:
    __podplay_fragile: "{{ podplay_result.lost_at_reboot }}"

- name: Leave the pod alone if a reboot would fail a waiting run
  when: __podplay_fragile | length > 0 and not podplay_force | default(false) | bool
  block:
    - name: Let it take runs again
      ansible.builtin.import_tasks: undrain.yml
      when: __podplay_found.earlier_drain is none

    - name: Say which runs those are
      ansible.builtin.fail:
        msg: >-
          The pod {{ __podplay_next_pod }} was not rebooted, as {{ __podplay_fragile | join(', ') }} would not outlast that.
          They have secrets, or wait behind an unattended run. Repeat this once they have run,
          or set podplay_force to fail them.
