---
# Written by `make docs` from galaxy.yml.
galaxy_info:
  author: The podplay authors
  description: Prepares the workers' operating system, as root
  license: MIT
  min_ansible_version: 2.16.0
