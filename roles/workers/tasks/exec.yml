---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_workers, podplay_exec, podplay_each_host]

- name: Run a command on the workers
  podplay.tpu.stage:
    name: exec
  register: podplay_result
  tags: [podplay_workers, podplay_exec]
