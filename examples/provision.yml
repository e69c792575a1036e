---
# Creates a pod, configures it, runs a job on it, and deletes it whatever has happened.
#
#   ansible-playbook -i inventory.tpu.yml provision.yml -e podplay_pod=nightly -e podplay_accelerator_type=v4-16 \
#       -e podplay_script=train.py
#
# The deletion is a play of localhost's, because Ansible runs no `always` for a host that is unreachable.
- name: Create the pod
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop here if the pod is somebody else's, since it would be deleted
      ansible.builtin.assert:
        that: podplay_pod not in groups.tpu | default([]) | map('extract', hostvars, 'tpu_pod')
        fail_msg: There is a pod {{ podplay_pod }} already.
        quiet: true

    - name: Create it, and wait until its workers answer
      block:
        - name: Bring it up
          ansible.builtin.import_role: {name: podplay.tpu.pod}
      rescue:
        - name: Go on to delete what there is of it
          ansible.builtin.set_fact:
            not_created: "{{ ansible_failed_result.msg }}"

- name: Configure it and run the job
  # localhost is here so that the play never loses all its hosts, which would end the playbook.
  hosts: pod_{{ podplay_pod | default('') | replace('-', '_') }}:localhost
  gather_facts: false
  tasks:
    - name: On the workers
      when: inventory_hostname != 'localhost' and hostvars.localhost.not_created is undefined
      block:
        - name: Put your own tasks here
          ansible.builtin.copy:
            content: "This is worker {{ tpu_worker }} of {{ tpu_pod }}.\n"
            dest: ~/welcome.txt
            mode: "0644"

        - name: Run the job
          ansible.builtin.import_role: {name: podplay.tpu.job}

- name: Delete the pod
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Collect what can be reached, and delete it
      ansible.builtin.import_role: {name: podplay.tpu.pod}
      vars:
        podplay_pod_state: absent
        podplay_yes: true
        podplay_force: true

    - name: Fail if it never came up
      ansible.builtin.fail:
        msg: "{{ not_created }}"
      when: not_created is defined
