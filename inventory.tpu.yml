---
# The practice pod: a pod's shape, as JAX processes on this machine's CPU.
plugin: podplay.tpu.workers
source: local
accelerator_type: v4-32
