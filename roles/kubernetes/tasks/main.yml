---
- name: Act on the Kubernetes Job
  podplay.tpu.stage:
    name: kubernetes.{{ __podplay_verb | default('run') }}
  run_once: true
  register: podplay_result

- name: Publish the run's id
  ansible.builtin.set_stats:
    aggregate: false
    data:
      podplay_run: "{{ podplay_result.run }}"
  run_once: true
  when: podplay_result.run is defined

- name: Give the verdict
  ansible.builtin.include_role: {name: podplay.tpu.job, tasks_from: verdict, rolespec_validate: false}
  when: podplay_result.exit_code is defined

- name: Leave out what is for SSH workers
  ansible.builtin.meta: end_play
  when: __podplay_verb is defined
