---
# The kinds of machine. `pod` is merged into the pod's spec as the inventory's pod_patch is, just before it.
# A value that is exactly $NAME is that option of the inventory, or else of `defaults`.
cpu:
  platform: cpu
  defaults: {}
  pod: {}

gpu:
  platform: gpu
  defaults: {gpus: 1, gpu_type: null}
  pod:
    nodeSelector: {cloud.google.com/gke-accelerator: $gpu_type}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists}
    containers:
      - name: job
        resources: {limits: {nvidia.com/gpu: $gpus}}
  env:
    LD_LIBRARY_PATH: /usr/local/nvidia/lib64

tpu:
  platform: tpu
  defaults: {}
  pod:
    nodeSelector:
      cloud.google.com/gke-tpu-accelerator: $tpu_accelerator
      cloud.google.com/gke-tpu-topology: $tpu_topology
      cloud.google.com/placement-policy-name: $tpu_policy
    tolerations:
      - {key: google.com/tpu, operator: Exists}
    containers:
      - name: job
        resources: {requests: {google.com/tpu: $tpu_chips}, limits: {google.com/tpu: $tpu_chips}}

# A3 High: eight H100s, with GPUDirect-TCPX over four more network interfaces. The images and NCCL settings are
# those of Google's release notes for 22 June 2026 (container-engine-accelerators, gpudirect-tcpx/README.md).
a3-tcpx:
  platform: gpu
  defaults:
    gpu_type: nvidia-h100-80gb
    tcpx_plugin_image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpx/nccl-plugin-gpudirecttcpx-dev:v3.1.12
    tcpx_daemon_image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpx/tcpgpudmarxd-dev:v2.0.15
  pod:
    hostNetwork: true
    dnsPolicy: ClusterFirstWithHostNet
    nodeSelector: {cloud.google.com/gke-accelerator: $gpu_type}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists}
      - {key: cloud.google.com/impending-node-termination, operator: Exists}
    volumes:
      - {name: nvidia, hostPath: {path: /home/kubernetes/bin/nvidia/lib64}}
      - {name: tcpx-plugin, emptyDir: {}}
      - {name: tcpx-socket, emptyDir: {}}
    initContainers:
      - name: tcpx-plugin
        image: $tcpx_plugin_image
        command: [/scripts/container_entry.sh, install]
        volumeMounts:
          - {name: tcpx-plugin, mountPath: /var/lib/tcpx}
      # An init container that always restarts is a sidecar: Kubernetes (1.29 on) ends it with the workload.
      - name: tcpx-daemon
        image: $tcpx_daemon_image
        restartPolicy: Always
        command: [/tcpgpudmarxd/build/app/tcpgpudmarxd]
        args: [--gpu_nic_preset, a3vm, --gpu_shmem_type, fd, --uds_path, /run/tcpx, --setup_param, "--verbose 128 2 0"]
        securityContext: {privileged: true}
        env:
          - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
        volumeMounts:
          - {name: nvidia, mountPath: /usr/local/nvidia/lib64}
          - {name: tcpx-socket, mountPath: /run/tcpx}
    containers:
      - name: job
        securityContext: {privileged: true}
        resources: {limits: {nvidia.com/gpu: 8}}
        volumeMounts:
          - {name: nvidia, mountPath: /usr/local/nvidia/lib64}
          - {name: tcpx-plugin, mountPath: /usr/local/tcpx}
          - {name: tcpx-socket, mountPath: /run/tcpx}
  env:
    LD_LIBRARY_PATH: /usr/local/nvidia/lib64:/usr/local/tcpx/lib64
    NCCL_ALGO: Ring,Tree
    NCCL_BUFFSIZE: 4194304
    NCCL_CROSS_NIC: 0
    NCCL_DYNAMIC_CHUNK_SIZE: 524288
    NCCL_GPUDIRECTTCPX_CTRL_DEV: eth0
    NCCL_GPUDIRECTTCPX_PROGRAM_FLOW_STEERING_WAIT_MICROS: 500000
    NCCL_GPUDIRECTTCPX_RX_BINDINGS: eth1:22-35,126-139;eth2:22-35,126-139;eth3:74-87,178-191;eth4:74-87,178-191
    NCCL_GPUDIRECTTCPX_SOCKET_IFNAME: eth1,eth2,eth3,eth4
    NCCL_GPUDIRECTTCPX_TX_BINDINGS: eth1:8-21,112-125;eth2:8-21,112-125;eth3:60-73,164-177;eth4:60-73,164-177
    NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX: /run/tcpx
    NCCL_NET_GDR_LEVEL: PIX
    NCCL_NSOCKS_PERTHREAD: 4
    NCCL_P2P_NET_CHUNKSIZE: 524288
    NCCL_P2P_NVL_CHUNKSIZE: 1048576
    NCCL_P2P_PCI_CHUNKSIZE: 524288
    NCCL_P2P_PXN_LEVEL: 0
    NCCL_PROTO: Simple
    NCCL_SOCKET_IFNAME: eth0
    NCCL_SOCKET_NTHREADS: 1
