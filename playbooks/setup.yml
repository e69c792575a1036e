---
- name: Set a pod up without starting anything
  hosts: tpu:localhost:all  # see run.yml
  gather_facts: false
  strategy: linear
  run_once: true
  vars:
    __podplay_group: tpu
    __podplay_launch: true
    __podplay_purpose: setup
  tasks:
    - name: Pin the code and claim the chips
      ansible.builtin.import_role: {name: podplay.tpu.plan, rolespec_validate: false}

    - name: Install uv
      ansible.builtin.import_role: {name: podplay.tpu.uv, rolespec_validate: false}

    - name: Check out the code
      ansible.builtin.import_role: {name: podplay.tpu.checkout, rolespec_validate: false}

    - name: Install the packages
      ansible.builtin.import_role: {name: podplay.tpu.venv, rolespec_validate: false}

    - name: Release the claim
      podplay.tpu.stage:
        name: claim.release
