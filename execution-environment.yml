---
# For AWX. From this folder:
#   ansible-galaxy collection build --output-path dist && ansible-builder build --tag podplay-ee
version: 3
images:
  base_image:
    name: fedora:43
dependencies:
  python_interpreter:
    package_system: python3
    python_path: /usr/bin/python3
  ansible_core:
    package_pip: ansible-core>=2.16
  ansible_runner:
    package_pip: ansible-runner
  galaxy:
    collections:
      - name: podplay/podplay-tpu-0.2.0.tar.gz
        type: file
  python: [kubernetes]
  system: [git, git-lfs, openssh-clients]
additional_build_files:
  - src: dist/podplay-tpu-0.2.0.tar.gz
    dest: podplay
