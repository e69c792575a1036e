---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_job, podplay_each_host]

- name: Act for them
  ansible.builtin.import_tasks: _step.yml
