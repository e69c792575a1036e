"""Posts a notice to a webhook. Its URL is a secret, so nothing here raises or says anything."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping

_PAUSES = (1.0, 4.0, 10.0)
_TIMEOUT = 10.0


def post(url: str, body: Mapping[str, object]) -> bool:
    """Whether it was taken. It gives up within about a minute, and at once where trying again is no use."""
    for pause in (*_PAUSES, None):
        status = _status(url, json.dumps(body).encode())
        if status is not None and status < 500 and status not in (408, 429):
            return 200 <= status < 300
        if pause is not None:
            time.sleep(pause)
    return False


def _status(url: str, data: bytes) -> int | None:
    """None if no answer came."""
    import http.client
    import urllib.request

    # With no handler for redirects, which would turn the POST into a GET and call that a success.
    opener = urllib.request.OpenerDirector()
    for handler in (urllib.request.ProxyHandler, urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
        opener.add_handler(handler())
    try:
        request = urllib.request.Request(url, data, {"Content-Type": "application/json", "User-Agent": "podplay"})
        if request.type not in ("http", "https"):
            return 400
        with opener.open(request, timeout=_TIMEOUT) as reply:
            return int(reply.status)
    except (ValueError, http.client.InvalidURL):
        return 400
    except (OSError, http.client.HTTPException):
        return None
