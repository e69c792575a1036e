---
# Written by `make docs` from galaxy.yml.
galaxy_info:
  author: The podplay authors
  description: Pins the code, refuses bad input and claims the workers
  license: MIT
  min_ansible_version: 2.16.0
