---
- name: Pass the gate and start on every worker
  podplay.tpu.stage:
    name: start.launch
  run_once: true
  register: podplay_started

- name: Publish the run's id
  ansible.builtin.set_stats:
    aggregate: false
    data:
      podplay_run: "{{ podplay_started.run }}"
  run_once: true

- name: Stay with the run
  ansible.builtin.include_tasks: "{{ 'follow.yml' if podplay_started.run else 'skipped.yml' }}"
  run_once: true
  when: not (podplay_started.run and podplay_started.detached)
