---
- name: Register the hosts
  podplay.tpu.register_host:
  connection: local
  tags: [podplay_host, podplay_each_host]

- name: Work out what each host needs
  podplay.tpu.run_step:
    name: host
  connection: local
  register: podplay_result
  tags: [podplay_host]

- name: Apply those settings, except on the practice pod
  ansible.builtin.include_tasks: _prepare.yml
  when: podplay_result.needs is defined
  tags: [podplay_host]
