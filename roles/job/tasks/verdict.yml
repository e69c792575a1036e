---
- name: Publish the verdict
  ansible.builtin.set_stats:
    aggregate: false
    data:
      podplay_run: "{{ podplay_result.run }}"
      podplay_state: "{{ podplay_result.status.state }}"
      podplay_cause: "{{ podplay_result.status.cause }}"
      podplay_exit_code: "{{ podplay_result.exit_code }}"
  run_once: true

- name: Fail unless the run succeeded
  ansible.builtin.fail:
    msg: "The run {{ podplay_result.run }} ended as {{ podplay_result.status.state }}."
  run_once: true
  when: podplay_result.exit_code != 0
