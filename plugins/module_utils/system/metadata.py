"""The instance metadata of a Google Cloud VM. Off Google Cloud nothing is asked."""

from __future__ import annotations

import os
import re

from . import files


def on_google_cloud() -> bool:
    return "GCE_METADATA_HOST" in os.environ or "Google Compute" in files.read_text("/sys/class/dmi/id/product_name")


def get(path: str) -> str | None:
    if not on_google_cloud():
        return None
    import http.client

    connection = http.client.HTTPConnection(os.environ.get("GCE_METADATA_HOST", "metadata.google.internal"), timeout=3)
    try:
        connection.request("GET", f"/computeMetadata/v1/{path}", headers={"Metadata-Flavor": "Google"})
        reply = connection.getresponse()
        return reply.read().decode().strip() if reply.status == 200 else None
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


def tpu_env() -> dict[str, str]:
    return dict(re.findall(r"^(\w+): '(.*)'$", get("instance/attributes/tpu-env") or "", re.MULTILINE))


def worker_number() -> int | None:
    told = get("instance/attributes/agent-worker-number") or tpu_env().get("TPU_WORKER_ID", "")
    return int(told) if told.isdecimal() else None
