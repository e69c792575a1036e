---
namespace: podplay
name: tpu
version: 0.2.0
readme: README.md
description: Run a JAX or PyTorch/XLA program on every worker of a Cloud TPU pod.
authors:
  - The podplay authors
license:
  - MIT
repository: https://example.org/podplay  # a reserved address, until there is a public one
tags: [cloud, infrastructure, tpu, jax]
build_ignore:
  - ".*"
  - "*.tar.gz"
  - "*__pycache__"
  - Makefile
  - ansible.cfg
  - benchmarks
  - cloud-report.json
  - constraints*.txt
  - dist
  - examples
  - group_vars
  - inventory.tpu.yml
  - launcher
  - podplay-logs
  - pyproject.toml
  - tests
  - tools
  - uv.lock
