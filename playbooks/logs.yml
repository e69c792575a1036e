---
- name: Show a run's logs
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  strategy: linear
  run_once: true
  vars:
    __podplay_group: tpu
    __podplay_verb: logs
  tasks:
    - name: On Kubernetes, let a Job do it all
      ansible.builtin.include_role: {name: podplay.tpu.kubernetes, rolespec_validate: false}
      when: __podplay_kubernetes is defined

    - name: Show a run's logs
      ansible.builtin.import_role:
        name: podplay.tpu.job
        tasks_from: logs
