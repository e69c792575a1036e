---
- name: Enlist the hosts
  podplay.tpu.enlist:
  tags: [podplay_workers, podplay_free, podplay_each_host]

- name: Free the chips
  podplay.tpu.stage:
    name: free
  register: podplay_result
  tags: [podplay_workers, podplay_free]
