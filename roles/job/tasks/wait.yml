---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_job, podplay_wait, podplay_each_host]

- name: Wait for the run and collect its logs
  podplay.tpu.stage:
    name: wait
  connection: local
  register: podplay_result
  tags: [podplay_job, podplay_wait]

- name: Give the verdict
  ansible.builtin.import_tasks: verdict.yml
  tags: [podplay_job, podplay_wait]
