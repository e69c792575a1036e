"""Requests to Google's APIs with the standard library: a timeout, a bounded number of tries, and a token.

The workers, the reconciler and the controller all use this client.
"""

from __future__ import annotations

import functools
import http.client
import importlib.util
import json
import os
import random
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Optional, TypeVar
from urllib.parse import urlencode, urlsplit

from ..protocol.wire import Json
from ..system import metadata

T = TypeVar("T")
if TYPE_CHECKING:
    Body = Callable[[], Iterable[bytes]]  # called again for each try
Token = Callable[[], Optional[str]]  # one that also has a method `forget` is renewed after a 401

_PASSING = (0, 408, 429, 500, 502, 503, 504)
_RENEW_EARLY = 225.0
INCOMPLETE = 308  # the answer to a resumable upload that lacks bytes


class Failure(Exception):
    """A failed request. `status` is HTTP's, or 0 if no answer came. `error` is the error object of Google's reply."""

    def __init__(self, status: int, message: str, error: Json | None = None) -> None:
        super().__init__(message)
        self.status, self.error = status, error or {}

    @property
    def passing(self) -> bool:
        return self.status in _PASSING or self.error.get("status") == "ABORTED"  # a 409, for a concurrent change


class VmToken:
    """The token of this VM's service account, or None if it has none, as off Google Cloud.

    Raises a Failure that may pass if the metadata server has yet to give one, so that no request goes without.
    """

    def __init__(self) -> None:
        self._token: str | None = None
        self._until = 0.0

    def __call__(self) -> str | None:
        if time.time() > self._until:
            try:
                told = json.loads(metadata.ask("instance/service-accounts/default/token", retry=not self._token) or "")
                self._token, self._until = told["access_token"], time.time() + told["expires_in"] - _RENEW_EARLY
            except metadata.Unavailable as error:
                if not self._token:
                    raise Failure(0, str(error)) from None
            except (ValueError, LookupError, TypeError):
                pass  # an earlier one may still do
        return self._token

    def forget(self) -> None:
        self._token, self._until = None, 0.0


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return host in ("localhost", "::1") or (host.startswith("127.") and host.replace(".", "").isdecimal())


@functools.cache
def _tls(bundle: str | None) -> ssl.SSLContext:
    """Returns the TLS context, cached because reading the CA certificates takes longer than a request does."""
    context, system = ssl.create_default_context(), ssl.get_default_verify_paths()
    if not (bundle or system.cafile or system.capath) and (certifi := importlib.util.find_spec("certifi")):
        bundle = os.path.join(os.path.dirname(certifi.origin or ""), "cacert.pem")  # as for python.org's macOS builds
    if bundle and os.path.exists(bundle):
        context.load_verify_locations(*((None, bundle) if os.path.isdir(bundle) else (bundle,)))
    return context


def _opener(url: str) -> urllib.request.OpenerDirector:
    """Returns an opener that raises for no status, and follows no redirect, which would take the token elsewhere."""
    opener = urllib.request.OpenerDirector()
    if not _is_loopback(url) and any(name.lower().endswith("_proxy") for name in os.environ):
        proxies = urllib.request.getproxies_environment()
        for_all = {"https": proxies["all"]} if proxies.get("all", "").startswith("http") else {}
        opener.add_handler(urllib.request.ProxyHandler({**for_all, **proxies}))
    opener.add_handler(urllib.request.HTTPHandler())
    if url.startswith("https:"):
        bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")  # as Google's libraries do
        opener.add_handler(urllib.request.HTTPSHandler(context=_tls(bundle)))
    opener.add_handler(urllib.request.UnknownHandler())
    return opener


def failure_of(status: int, text: str, reason: str) -> Failure:
    """Returns the Failure for a reply with an error's status."""
    try:
        error = dict(json.loads(text)["error"])
    except (ValueError, LookupError, TypeError):
        error = {}
    return Failure(status, str(error.get("message") or text.strip()[:300] or reason), error)


def parsed(reply: http.client.HTTPResponse) -> Json:
    try:
        return dict(json.loads(reply.read() or b"{}"))
    except (ValueError, TypeError):
        raise Failure(0, "The answer is not JSON") from None


class Client:
    """A client that retries. Any request may be sent twice, so one that changes something needs a precondition or a name."""

    def __init__(
        self,
        token: Token | None = None,
        tries: int = 5,
        timeout: float = 30.0,
        headers: Mapping[str, str] | None = None,
        retries: Callable[[Failure], bool] = lambda failure: failure.passing,
    ) -> None:
        """With no `token`, it uses the VM's. `headers` go with every request, and `retries` says which failures may pass."""
        self._token, self._tries, self._timeout = token or VmToken(), tries, timeout
        self._headers, self._retries = headers or {}, retries

    def json(self, method: str, url: str, body: Json | None = None, query: Mapping[str, str] | None = None) -> Json:
        if body is None:
            return self.request(method, url, parsed, query)
        data = json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        return self.request(method, url, parsed, query, headers, lambda: [data])

    def get(self, url: str) -> Json | None:
        """Returns a resource, or None if there is none."""
        try:
            return self.json("GET", url)
        except Failure as failure:
            if failure.status == 404:
                return None
            raise

    def request(
        self,
        method: str,
        url: str,
        read: Callable[[http.client.HTTPResponse], T],
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: Body | None = None,
    ) -> T:
        """Returns what `read` makes of a good reply. Raises Failure."""
        url += f"?{urlencode(query)}" if query else ""
        return self.retrying(lambda: self.once(method, url, read, headers or {}, body))

    def retrying(self, work: Callable[[], T]) -> T:
        """Does the work again after a Failure that may pass, with growing pauses, and once with a new token after a 401."""
        tried, renewed = 0, False
        while True:
            try:
                return work()
            except Failure as failure:
                if failure.status == 401 and hasattr(self._token, "forget") and not renewed:
                    self._token.forget()
                    renewed = True
                    continue
                tried += 1
                if not self._retries(failure) or tried >= self._tries:
                    raise
                first = 1.0 if failure.status == 429 else 0.2  # an object takes one write a second
                time.sleep(first * 2 ** (tried - 1) * random.uniform(1, 1.5))

    def once(
        self,
        method: str,
        url: str,
        read: Callable[[http.client.HTTPResponse], T],
        headers: Mapping[str, str],
        body: Body | None = None,
    ) -> T:
        """Makes a request with no second try."""
        headers = {**self._headers, **headers}
        if (url.startswith("https:") or _is_loopback(url)) and (token := self._token()):
            headers["Authorization"] = f"Bearer {token}"
        request = urllib.request.Request(url, body() if body else None, headers, method=method)
        try:
            with _opener(url).open(request, timeout=self._timeout) as reply:
                if reply.status >= 300 and (method, reply.status) != ("PUT", INCOMPLETE):
                    raise failure_of(reply.status, reply.read(65536).decode(errors="replace"), reply.reason)
                return read(reply)
        except (OSError, http.client.HTTPException) as error:
            why = error.reason if isinstance(error, urllib.error.URLError) else error
            raise Failure(0, f"No answer from {urlsplit(url).netloc}: {why}") from None
