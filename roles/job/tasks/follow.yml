---
- name: Follow the run and collect its logs
  podplay.tpu.stage:
    name: attach.follow
    run: "{{ podplay_started.run }}"
  run_once: true
  register: podplay_result

- name: Give the verdict
  ansible.builtin.import_tasks: verdict.yml
