---
# Written by `make docs` from the names of the files beside it.
- name: Ask for an entry point
  ansible.builtin.fail:
    msg: 'The role podplay.tpu.workers needs `tasks_from`, with one of: cp, doctor, drain, exec, forward,
      free, prune, ssh, undrain.'
  tags:
    - podplay_workers
