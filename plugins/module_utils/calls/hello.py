"""Shows that the connection works, and as whom."""

from __future__ import annotations

import os
import pwd
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..protocol import requests
    from .visit import Visit


def user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def greet(visit: Visit, request: requests.Nothing) -> str:
    return user()
