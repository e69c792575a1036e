---
# Written by `make docs` from galaxy.yml.
galaxy_info:
  author: The podplay authors
  description: Does the daily chores on a pod's workers
  license: MIT
  min_ansible_version: 2.16.0
