---
# Written by `make docs` from galaxy.yml.
galaxy_info:
  author: The podplay authors
  description: Installs the same Python and packages on every worker
  license: MIT
  min_ansible_version: 2.16.0
