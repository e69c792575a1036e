"""One bucket, through Cloud Storage's JSON API. Everything here raises rest.Failure."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote, urlsplit

from ..protocol.wire import Json
from . import rest

if TYPE_CHECKING:
    from http.client import HTTPResponse

T = TypeVar("T")


def emulator() -> str | None:
    """Returns the URL in STORAGE_EMULATOR_HOST, if any, read as Google's own clients read it."""
    given = os.environ.get("STORAGE_EMULATOR_HOST", "").rstrip("/")
    return (given if "://" in given else f"http://{given}") if given else None


def _described(name: str, md5: str | None) -> str:
    """Returns an object's metadata. Cloud Storage refuses content that has another MD5 than this says."""
    return json.dumps({"name": name, "md5Hash": md5} if md5 else {"name": name})


def _received(reply: HTTPResponse) -> int | None:
    """Returns how many bytes of a resumable upload have arrived, or None if it is complete."""
    if reply.status != rest.INCOMPLETE:
        return None
    return int(reply.headers["Range"].rpartition("-")[2]) + 1 if reply.headers["Range"] else 0


class Bucket:
    def __init__(self, name: str, client: rest.Client) -> None:
        self._client, self._host = client, emulator() or "https://storage.googleapis.com"
        self._objects = f"storage/v1/b/{quote(name, safe='')}/o"
        self._sessions: dict[tuple[str, int, str | None], str] = {}  # of the resumable uploads that broke off

    def _url(self, name: str) -> str:
        return f"{self._host}/{self._objects}/{quote(name, safe='')}"

    def get(self, name: str, read: Callable[[HTTPResponse], T]) -> T:
        return self._client.request("GET", self._url(name), read, {"alt": "media"})

    def put(
        self,
        name: str,
        content: Callable[[], Iterable[bytes]],
        size: int,
        generation: str | None,
        md5: str | None = None,
    ) -> str:
        """Uploads an object and returns its new generation. `content` is called for each try."""
        boundary = os.urandom(16).hex()
        head = (
            f"--{boundary}\r\nContent-Type: application/json; charset=UTF-8\r\n\r\n{_described(name, md5)}\r\n"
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

    def _open_session(self, name: str, md5: str | None) -> str:
        data = _described(name, md5).encode()
        headers = {"Content-Type": "application/json; charset=UTF-8", "Content-Length": str(len(data))}
        url, query = f"{self._host}/upload/{self._objects}", {"uploadType": "resumable"}
        given = urlsplit(
            self._client.request("POST", url, lambda reply: reply.headers["Location"], query, headers, lambda: [data])
        )
        return f"{self._host}{given.path}?{given.query}"

    def put_resumably(self, name: str, content: Callable[[int], Iterable[bytes]], size: int, md5: str | None) -> None:
        """Uploads what `content` gives from an offset on. A call that is repeated sends only what has not arrived."""
        key = name, size, md5
        session = self._sessions.pop(key, None)

        def send_the_rest() -> None:
            nonlocal session
            start: int | None = 0
            if session:
                asking = {"Content-Range": f"bytes */{size}", "Content-Length": "0"}
                start = self._client.once("PUT", session, _received, asking)
            session = session or self._open_session(name, md5)
            if start is not None:
                headers = {"Content-Range": f"bytes {start}-{size - 1}/{size}", "Content-Length": str(size - start)}
                if self._client.once("PUT", session, _received, headers, lambda: content(start)) is not None:
                    raise rest.Failure(0, "Only a part of the upload has arrived")

        try:
            self._client.retrying(send_the_rest)
        except rest.Failure as failure:
            if session and failure.status in (404, 410):
                raise rest.Failure(0, "The upload has expired") from None
            if session and failure.passing and md5:  # with no checksum, a later call may have other content
                self._sessions[key] = session
            raise

    def items(self, prefix: str, deep: bool, start: str = "") -> Iterator[Json]:
        query = {"prefix": prefix, "maxResults": "1000", "fields": "items(name,size,generation,md5Hash),nextPageToken"}
        if not deep:
            query["delimiter"] = "/"
        if start:
            query["startOffset"] = prefix + start
        while True:
            page = self._client.json("GET", f"{self._host}/{self._objects}", query=query)
            yield from page.get("items", [])
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]

    def delete(self, name: str) -> None:
        self._client.request("DELETE", self._url(name), lambda reply: None)
