---
# Written by `make docs` from galaxy.yml.
galaxy_info:
  author: The podplay authors
  description: Checks out the pinned code
  license: MIT
  min_ansible_version: 2.16.0
