---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_workers, podplay_exec, podplay_each_host]

- name: Run a command on the workers
  podplay.tpu.stage:
    name: exec
  connection: local
  register: podplay_result
  tags: [podplay_workers, podplay_exec]
