---
requires_ansible: ">=2.16.0"
action_groups:
  cloud: [access, pod, pod_info]
  runs: [run, run_info]
