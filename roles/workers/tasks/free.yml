---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_workers, podplay_free, podplay_each_host]

- name: Free the chips
  podplay.tpu.stage:
    name: free
  connection: local
  register: podplay_result
  tags: [podplay_workers, podplay_free]
