---
# tests/test_roles.py starts the test pod and runs this scenario once for each role.
prerun: false
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${TEST_INVENTORY}
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/.collections
scenario:
  test_sequence: [prepare, converge, idempotence, verify]
