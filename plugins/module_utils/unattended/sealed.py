"""A launch's secrets, as Secret Manager holds them."""

from __future__ import annotations

import base64
import json
import zlib
from typing import TYPE_CHECKING, cast

from ..google import rest

if TYPE_CHECKING:
    from ..protocol.watch import Sealed

MOST_BYTES = 65536


def nothing() -> Sealed:
    return {"secrets": {"env": {}, "texts": {}, "masks": []}, "uv_env": {}, "notify": None, "environments": [{}]}


def packed(sealed: Sealed) -> bytes:
    return zlib.compress(json.dumps(sealed).encode())


def fetch(client: rest.Client, url: str | None) -> Sealed:
    if not url:
        return nothing()
    data = client.json("GET", f"{url}/versions/latest:access")["payload"]["data"]
    return cast("Sealed", json.loads(zlib.decompress(base64.b64decode(data))))
