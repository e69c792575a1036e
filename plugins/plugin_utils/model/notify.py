"""The URL that notices are posted to. It is a secret, so no message may quote it."""

from __future__ import annotations

import os
from urllib.parse import urlsplit

from .errors import PodplayError
from .settings import Settings


def notify_url(settings: Settings) -> str | None:
    from_environment = settings.notify in (None, "$PODPLAY_NOTIFY")
    given = os.environ.get("PODPLAY_NOTIFY", "") if from_environment else settings.notify or ""
    return sound_url(given, settings.called("notify") if settings.notify else "PODPLAY_NOTIFY")


def sound_url(given: str, called: str) -> str | None:
    url = given.strip()
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and len(url.split()) == 1
    except ValueError:
        sound = False
    if url and not sound:
        raise PodplayError(f"{called} must be a URL that begins with https:// or http://, and has no spaces.")
    return url or None
