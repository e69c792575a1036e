---
# Written by `make docs` from galaxy.yml.
galaxy_info:
  author: The podplay authors
  description: Creates or deletes a Cloud TPU pod
  license: MIT
  min_ansible_version: 2.16.0
