---
# In our own playbooks a launch runs once, and its verdict is deferred to each worker's last task.
- name: Fail unless the run succeeded
  ansible.builtin.fail:
    msg: "{{ podplay_result.verdict }}"
  when:
    - podplay_result is not skipped
    - podplay_result.exit_code != 0
    - podplay_result.deferred is not defined
