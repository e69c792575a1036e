---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_plan, podplay_each_host]

- name: Act for them
  ansible.builtin.import_tasks: _step.yml
