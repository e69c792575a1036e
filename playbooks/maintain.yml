---
- name: Patch and reboot every pod, one after another
  hosts: tpu
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Maintain the next pod
      ansible.builtin.include_role: {name: podplay.tpu.workers, tasks_from: _maintain, rolespec_validate: false}
      loop: "{{ ansible_play_hosts | map('extract', hostvars) | map(attribute='tpu_pod', default='tpu') | unique }}"
      loop_control:
        loop_var: __podplay_next_pod
      when: tpu_pod | default('tpu') == __podplay_next_pod
