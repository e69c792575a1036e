"""From a store's address to its objects."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from .seam import Objects, StoreError

if TYPE_CHECKING:
    from ..google.rest import Token


def is_bucket(address: str) -> bool:
    return address.startswith("gs://")


def normal(address: str) -> str:
    """As the user gave it -> as it means the same everywhere."""
    if re.fullmatch(r"gs://[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/[^/]+)*/*", address):
        if address.isprintable() and not {".", ".."} & set(address.split("/")):
            return address.rstrip("/")
    elif address and not re.match(r"\w+:", address):
        return os.path.abspath(os.path.expanduser(address))
    raise StoreError(f"A store is gs://BUCKET/PREFIX or a folder, and {address!r} is neither.")


def at(address: str, token: Token | None = None, tries: int = 5, timeout: float = 30.0) -> Objects:
    """It reaches nothing yet. With no `token`, a bucket gets the VM's."""
    if is_bucket(address):
        from ..google import rest
        from .bucket import BucketObjects

        return BucketObjects(address, rest.Client(token, tries, timeout))
    from .folder import FolderObjects

    return FolderObjects(address)


def impatiently_at(address: str, token: Token | None, timeout: float) -> Objects:
    """For those who have somebody waiting."""
    from .impatience import Impatient

    objects = at(address, token, 3, timeout)
    return objects if is_bucket(address) else Impatient(objects, 2 * timeout)
