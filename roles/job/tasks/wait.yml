---
- name: Wait for the run and collect its logs
  podplay.tpu.stage:
    name: attach.wait
  run_once: true
  register: podplay_result

- name: Give the verdict
  ansible.builtin.import_tasks: verdict.yml
