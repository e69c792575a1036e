---
- name: Bring the pod to its state
  podplay.tpu.stage:
    name: pods.apply
  run_once: true
  register: podplay_result

- name: Read the inventory again
  ansible.builtin.meta: refresh_inventory
