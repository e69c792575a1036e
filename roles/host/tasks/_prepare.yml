---
- name: Prepare the operating system
  podplay.tpu.prepare_host:
    user: "{{ podplay_result.needs.user }}"
    huge_pages: "{{ podplay_result.needs.huge_pages }}"
    open_files: "{{ podplay_result.needs.open_files }}"
    driver_logs: "{{ podplay_result.needs.driver_logs }}"
    packages: "{{ podplay_result.needs.packages }}"
    mounts: "{{ podplay_result.needs.mounts }}"
    policy: "{{ omit if podplay_result.needs.policy is none else podplay_result.needs.policy }}"
    notify: "{{ podplay_policy.notify | default(omit) }}" # a secret, and so in no result
  delegate_to: "{{ inventory_hostname }}" # never the controller, to which the role may have been delegated
  vars: # which, unlike keywords, win over the inventory's
    ansible_become: "{{ not podplay_result.login_is_root }}"
    ansible_become_user: root
  check_mode: "{{ podplay_result.needs.check_mode }}"
  register: podplay_result
  tags: [podplay_host]

- name: Log in again where the limits have changed
  when: "'limits' in podplay_result.changes | default([])"
  tags: [podplay_host]
  block:
    - name: Register the hosts
      podplay.tpu.register_host:

    - name: Close the shared SSH connections, which have the old limits
      podplay.tpu.run_step:
        name: forget_logins
