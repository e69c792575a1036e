"""Writes a first inventory file. The launcher calls this directly, as there is no inventory to run a playbook on yet."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..cloud.google import gcloud_config
from ..model import accelerators
from ..model.errors import PodplayError


def _line(about: str, key: str, value: object, example: str) -> str:
    return f"\n# {about}\n" + (f"{key}: {json.dumps(value)}\n" if value else f"# {key}: {example}\n")


def write(path: Path, given: Mapping[str, Any]) -> None:
    kind = accelerators.parse(given["accelerator_type"]).name if given.get("accelerator_type") else None
    content = "---\n# Every option: ansible-doc -t inventory podplay.tpu.workers\nplugin: podplay.tpu.workers\n"
    if given.get("local"):
        content += _line("The practice pod, on this machine's CPU.", "source", "local", "")
        content += _line("Its shape.", "accelerator_type", kind or "v4-32", "")
    else:
        project = given.get("project") or gcloud_config.gcloud("core", "project")
        zones = given.get("zone") or gcloud_config.gcloud("compute", "zone")
        content += _line("Without this, gcloud's project.", "projects", project and [project], "[my-project]")
        content += _line(
            "`podplay up` tries these in turn. `all` is every zone.", "zones", zones and zones.split(","), "all"
        )
        content += _line(
            "Without this, every pod in those zones.", "pods", given.get("pod") and [given["pod"]], "[my-tpu]"
        )
        content += _line(
            "Which API to look for pods in: tpu (the Cloud TPU API), compute (Compute Engine) or both.",
            "api",
            "both",
            "",
        )
        content += _line("What `podplay up` creates.", "accelerator_type", kind, "v4-32")
        content += _line("How SSH reaches the workers: external, internal or iap.", "connect_with", None, "iap")
    content += "\n# Variables such as podplay_spot go beside this file, in group_vars/tpu.yml.\n"
    if not path.name.endswith((".tpu.yml", ".tpu.yaml")):
        raise PodplayError(f"The name of {path} has to end in .tpu.yml.")
    try:
        with path.open("x") as file:
            file.write(content)
    except FileExistsError:
        raise PodplayError(f"{path} exists, and was left as it is. Edit it, or name another file with -i.") from None
    except OSError as error:
        raise PodplayError(f"Cannot write {path}: {error.strerror}.") from None
