---
# Written by `make docs` from galaxy.yml.
galaxy_info:
  author: The podplay authors
  description: Installs a pinned and verified uv
  license: MIT
  min_ansible_version: 2.16.0
