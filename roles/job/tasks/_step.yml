---
- name: Pass the gate and start on every worker
  podplay.tpu.stage:
    name: start
  register: podplay_started
  tags: [podplay_job]

- name: Stay with the run
  ansible.builtin.include_tasks: follow.yml
  when: podplay_started.follow | default(false)
  tags: [podplay_job]
