---
# podplay run -i examples/gke-h100.tpu.yml --dry-run SCRIPT
plugin: podplay.tpu.workers
source: kubernetes
namespace: default
machine: a3-tcpx
nodes: 2
