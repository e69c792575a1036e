---
- name: Run a job on every worker of a pod
  # Each task runs once, for the pod in the group `tpu`. The other patterns keep a wrong inventory or --limit from
  # skipping the play, which would pass for success; no host outside the pod is contacted.
  hosts: tpu:localhost:all
  gather_facts: false
  strategy: linear
  run_once: true
  vars:
    __podplay_group: tpu
    __podplay_verb: run
    __podplay_launch: true
  # The first role checks every variable, so the others skip the task that would do it again.
  tasks:
    - name: On Kubernetes, let a Job do it all
      ansible.builtin.include_role: {name: podplay.tpu.kubernetes, rolespec_validate: false}
      when: __podplay_kubernetes is defined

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
