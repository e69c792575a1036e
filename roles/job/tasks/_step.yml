---
- name: Pass the preflight and start on every worker
  podplay.tpu.run_step:
    name: start
  connection: local
  register: podplay_started
  tags: [podplay_job]

- name: Stay with the run
  ansible.builtin.include_tasks: follow.yml
  when: podplay_started.get('follow', false) # a filter would have all of them loaded
  tags: [podplay_job]
