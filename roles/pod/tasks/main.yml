---
- name: Enlist the hosts
  podplay.tpu.enlist:
  connection: local
  tags: [podplay_pod, podplay_each_host]

- name: Bring the pod to its state
  podplay.tpu.stage:
    name: pod
  connection: local
  register: podplay_result
  tags: [podplay_pod]

- name: Read the inventory again
  ansible.builtin.meta: refresh_inventory
  tags: [podplay_pod]
