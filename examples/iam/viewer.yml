# gcloud iam roles create podplayViewer --project PROJECT --file viewer.yml
title: podplay viewer
description: Lists pods and reads their options.
stage: GA
includedPermissions:
  - compute.disks.get
  - compute.instanceGroupManagers.list
  - compute.instanceTemplates.get
  - compute.instanceTemplates.list
  - compute.instances.list
  - compute.resourcePolicies.get
  - tpu.locations.list
  - tpu.nodes.get
  - tpu.nodes.list
