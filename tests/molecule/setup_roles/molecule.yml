---
# tests/roles/test_molecule.py starts the workers, and gives each the role that it is to test.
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
