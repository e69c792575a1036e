"""The options of an inventory file, once they have been read."""

from __future__ import annotations

from typing import Any, TypedDict


class Options(TypedDict):
    accelerator_type: str | None
    # The cloud.
    api: str | None
    projects: list[str] | None
    zones: list[str] | None
    pods: list[str] | None
    states: list[str] | None
    labels: dict[str, str] | None
    connect_with: str | None
    api_endpoint: str | None
    api_timeout: float | None
    # Kubernetes.
    context: str | None
    namespace: str | None
    kubeconfig: str | None
    machine: str | None
    nodes: int | None
    topology: str | None
    gpus: int | None
    gpu_type: str | None
    base_image: str | None
    tcpx_plugin_image: str | None
    tcpx_daemon_image: str | None
    git_secret: str | None
    pod_patch: dict[str, Any] | None
