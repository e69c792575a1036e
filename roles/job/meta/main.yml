---
# Written by `make docs` from galaxy.yml.
galaxy_info:
  author: The podplay authors
  description: Starts a job on every worker, follows it and gives its verdict
  license: MIT
  min_ansible_version: 2.16.0
