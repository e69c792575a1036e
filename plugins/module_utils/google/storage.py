"""One bucket, through Cloud Storage's JSON API. Everything here raises rest.Failure."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

from ..protocol.wire import Json
from . import rest

if TYPE_CHECKING:
    from http.client import HTTPResponse

T = TypeVar("T")


def emulator() -> str | None:
    """By the convention of Google's own clients."""
    given = os.environ.get("STORAGE_EMULATOR_HOST", "").rstrip("/")
    return (given if "://" in given else f"http://{given}") if given else None


class Bucket:
    def __init__(self, name: str, client: rest.Client) -> None:
        self._client, self._host = client, emulator() or "https://storage.googleapis.com"
        self._objects = f"storage/v1/b/{quote(name, safe='')}/o"

    def _url(self, name: str) -> str:
        return f"{self._host}/{self._objects}/{quote(name, safe='')}"

    def get(self, name: str, read: Callable[[HTTPResponse], T]) -> T:
        return self._client.request("GET", self._url(name), read, {"alt": "media"})

    def put(self, name: str, content: Callable[[], Iterable[bytes]], size: int, generation: str | None) -> str:
        """Returns the new generation. `content` is called for each try."""
        boundary = os.urandom(16).hex()
        head = (
            f"--{boundary}\r\nContent-Type: application/json; charset=UTF-8\r\n\r\n{json.dumps({'name': name})}\r\n"
            f"--{boundary}\r\nContent-Type: application/octet-stream\r\n\r\n"
        ).encode()
        tail = f"\r\n--{boundary}--\r\n".encode()

        def body() -> Iterator[bytes]:
            yield head
            yield from content()
            yield tail

        query = {"uploadType": "multipart", **({} if generation is None else {"ifGenerationMatch": generation})}
        headers = {
            "Content-Type": f"multipart/related; boundary={boundary}",
            "Content-Length": str(len(head) + size + len(tail)),
        }
        url = f"{self._host}/upload/{self._objects}"
        return str(self._client.request("POST", url, rest.parsed, query, headers, body)["generation"])

    def items(self, prefix: str, deep: bool) -> Iterator[Json]:
        query = {"prefix": prefix, "maxResults": "1000", "fields": "items(name,size,generation),nextPageToken"}
        if not deep:
            query["delimiter"] = "/"
        while True:
            page = self._client.json("GET", f"{self._host}/{self._objects}", query=query)
            yield from page.get("items", [])
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]

    def delete(self, name: str) -> None:
        self._client.request("DELETE", self._url(name), lambda reply: None)
