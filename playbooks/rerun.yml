---
- name: Run an earlier job again
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  strategy: linear
  run_once: true
  vars:
    __podplay_group: tpu
    __podplay_launch: true
  pre_tasks:
    - name: Recall the earlier run
      podplay.tpu.stage:
        name: rerun.recall
  tasks:
    - name: Pin the code and claim the chips
      ansible.builtin.import_role: {name: podplay.tpu.plan, rolespec_validate: false}

    - name: Install uv
      ansible.builtin.import_role: {name: podplay.tpu.uv, rolespec_validate: false}

    - name: Check out the code
      ansible.builtin.import_role: {name: podplay.tpu.checkout, rolespec_validate: false}

    - name: Install the packages
      ansible.builtin.import_role: {name: podplay.tpu.venv, rolespec_validate: false}

    - name: Gate, start, follow, collect and give the verdict
      ansible.builtin.import_role: {name: podplay.tpu.job, rolespec_validate: false}
