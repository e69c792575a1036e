---
- name: Pin the code and claim the workers
  podplay.tpu.stage:
    name: claim.for_{{ __podplay_purpose | default('run') }}
  run_once: true
  register: __podplay_plan

- name: Stop after a dry run
  ansible.builtin.meta: end_play
  when: __podplay_plan.finished
