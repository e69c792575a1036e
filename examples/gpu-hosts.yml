---
# podplay run -i examples/gpu-hosts.yml --chips-per-process 1 SCRIPT
tpu:
  hosts:
    gpu-a.example.org:
    gpu-b.example.org:
  vars:
    podplay_platform: gpu
