---
# Written by `make docs` from galaxy.yml.
galaxy_info:
  author: The podplay authors
  description: Runs the job as a Kubernetes Job, with the variables of the roles above
  license: MIT
  min_ansible_version: 2.16.0
