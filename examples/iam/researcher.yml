# gcloud iam roles create podplayResearcher --project PROJECT --file researcher.yml
title: podplay researcher
description: Logs in to pods that exist, and runs jobs on them.
stage: GA
includedPermissions:
  - compute.disks.get
  - compute.instanceGroupManagers.list
  - compute.instanceTemplates.get
  - compute.instanceTemplates.list
  - compute.instances.get
  - compute.instances.getGuestAttributes
  - compute.instances.list
  - compute.instances.osLogin
  - compute.projects.get
  - compute.resourcePolicies.get
  - tpu.locations.list
  - tpu.nodes.get
  - tpu.nodes.list
