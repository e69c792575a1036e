# gcloud iam roles create podplayPod --project PROJECT --file pod.yml
title: podplay pod
description: Lets a pod's service account delete the pod, and recreate it for an unattended run.
stage: GA
includedPermissions:
  - cloudscheduler.jobs.delete
  - compute.disks.create
  - compute.disks.use
  - compute.disks.useReadOnly
  - compute.globalOperations.get
  - compute.instanceGroupManagers.create
  - compute.instanceGroupManagers.delete
  - compute.instanceGroupManagers.get
  - compute.instanceGroups.create
  - compute.instanceGroups.delete
  - compute.instanceTemplates.create
  - compute.instanceTemplates.delete
  - compute.instanceTemplates.get
  - compute.instanceTemplates.useReadOnly
  - compute.instances.create
  - compute.instances.delete
  - compute.instances.get
  - compute.instances.setLabels
  - compute.instances.setMetadata
  - compute.instances.setServiceAccount
  - compute.instances.setTags
  - compute.regionOperations.get
  - compute.resourcePolicies.create
  - compute.resourcePolicies.delete
  - compute.resourcePolicies.get
  - compute.resourcePolicies.use
  - compute.subnetworks.use
  - compute.subnetworks.useExternalIp
  - compute.zoneOperations.get
  - run.jobs.delete
  - run.jobs.run
  - secretmanager.secrets.delete
  - secretmanager.versions.access
  - tpu.nodes.create
  - tpu.nodes.delete
  - tpu.nodes.get
  - tpu.operations.get
