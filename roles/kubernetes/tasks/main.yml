---
- name: Run the job on the inventory's cluster
  ansible.builtin.import_role: {name: podplay.tpu.job, rolespec_validate: false}
  tags: [podplay_kubernetes]
