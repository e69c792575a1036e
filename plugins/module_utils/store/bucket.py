"""An object store under a prefix of a Cloud Storage bucket."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from ..gcp import rest, storage
from ..protocol.wire import CHUNK
from .interface import (
    BadName,
    Conflict,
    FileChanged,
    Listed,
    LocalError,
    Outage,
    Stored,
    StoreError,
    check_name,
    first_bytes,
)

if TYPE_CHECKING:
    from http.client import HTTPResponse

# By default a bucket spans several regions, and bills each replaced object for another week.
_CREATE = "gcloud storage buckets create gs://{} --location=REGION --soft-delete-duration=0"
_LONGEST = 1024
_RESUMABLE = 8 << 20  # a larger upload goes on from where it broke off


class BucketObjectStore:
    def __init__(self, address: str, client: rest.Client) -> None:
        self.address = address
        self._name, _, prefix = address[len("gs://") :].partition("/")
        self._bucket, self._prefix = storage.Bucket(self._name, client), f"{prefix}/" if prefix else ""

    def _full(self, name: str) -> str:
        check_name(name)
        if len((self._prefix + name).encode()) > _LONGEST:
            raise BadName(f"{name} is too long for the name of an object.")
        return self._prefix + name

    @contextlib.contextmanager
    def _asking(self, verb: str, may_lack: bool = False) -> Iterator[None]:
        try:
            yield
        except rest.Failure as failure:
            lacks_bucket = failure.status == 404 and (not may_lack or "bucket does not exist" in str(failure))
            if failure.status == 404 and not lacks_bucket:
                return
            message = f"The store {self.address} cannot be {verb}: {str(failure).rstrip('.')}."
            if failure.status == 412:
                raise Conflict(message) from None
            if failure.status == 400 and "MD5" in str(failure).upper():
                raise FileChanged("It changed while it was read") from None
            if failure.passing:
                raise Outage(message) from None
            raise StoreError(f"{message} {self._remedy(failure)}".strip()) from None

    def _remedy(self, failure: rest.Failure) -> str:
        if failure.status == 404:
            return f"Check its name, or make it in the pod's region: `{_CREATE.format(self._name)}`."
        if failure.status == 400 and re.search("appendable|zonal", str(failure), re.IGNORECASE):
            return f"A Rapid (zonal) bucket cannot be a store. Make a regional one: `{_CREATE.format('NAME')}`."
        if failure.status == 401:
            return (
                "A bucket needs a Google Cloud login or a VM's service account. "
                "For workers with neither, use a shared folder."
            )
        if failure.status == 403 and "scope" in str(failure).lower():
            return "The VM needs the scope cloud-platform or devstorage.read_write, which it is given when it is made."
        return f"Grant roles/storage.objectUser on gs://{self._name}." if failure.status == 403 else ""

    def read(self, name: str) -> Stored | None:
        with self._asking("read", may_lack=True):
            return self._bucket.get(self._full(name), lambda got: Stored(got.read(), got.headers["x-goog-generation"]))
        return None

    def write(self, name: str, data: bytes, generation: str | None = None) -> str:
        with self._asking("written"):
            return self._bucket.put(self._full(name), lambda: [data], len(data), generation)

    def upload(self, name: str, file: IO[bytes], size: int, md5: str | None = None) -> None:
        with self._asking("written"):
            if size > _RESUMABLE:
                self._bucket.put_resumably(self._full(name), lambda start: first_bytes(file, size, start), size, md5)
            else:
                self._bucket.put(self._full(name), lambda: first_bytes(file, size), size, None, md5)

    def download(self, name: str, file: IO[bytes]) -> bool:
        def save(reply: HTTPResponse) -> bool:
            file.seek(0)
            file.truncate()
            while chunk := reply.read(CHUNK):
                try:
                    file.write(chunk)
                except OSError as error:
                    raise LocalError(error.strerror) from None
            if reply.length:  # read() with a size does not complain of a connection that broke
                raise ConnectionError("the answer was cut short")
            return True

        with self._asking("read", may_lack=True):
            return self._bucket.get(self._full(name), save)
        return False

    def list(self, folder: str, deep: bool = True, start: str = "") -> dict[str, Listed]:
        prefix = f"{self._full(folder[:-1])}/"
        with self._asking("listed"):
            return {
                item["name"][len(prefix) :]: Listed(
                    int(item.get("size", 0)), str(item["generation"]), item.get("md5Hash")
                )
                for item in self._bucket.items(prefix, deep, start)
            }

    def delete(self, name: str) -> None:
        with self._asking("written", may_lack=True):
            self._bucket.delete(self._full(name))
