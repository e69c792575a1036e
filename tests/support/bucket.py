"""A stand-in for Cloud Storage's JSON API on loopback, and for the metadata server that gives a VM its token.

It refuses what the real one does, and any request that Google's discovery document does not describe.
"""

import base64
import contextlib
import hashlib
import http.server
import itertools
import json
import re
import threading
import time
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support import discovery

EVERYTHING = frozenset({"get", "list", "create", "delete"})  # roles/storage.objectUser
VM_TOKEN = "token-of-the-vm"


class RefusedError(Exception):
    pass


class FakeBucket:
    """`env` leads a process here.

    objects:  name -> (bytes, generation)
    rights:   token -> its permissions, or a text with which it is refused. None is a caller with no token
    others:   the same for every other token, such as those of an emulator's VMs
    failures: statuses that the next requests get. "lost" carries a request out, and drops the connection
    down:     every request gets 503
    paced:    a second write to a name within a second gets 429
    rapid:    it is a Rapid (zonal) bucket, which takes no ordinary upload
    delay:    the seconds that every request takes
    cuts:     the next resumable uploads break off after so many bytes each
    before:   called with each request's method and object, before it is carried out
    """

    def __init__(self, name="lab", host="127.0.0.1", page=1000):
        self.name, self.page = name, page
        self.objects, self.requests, self.mismatches = {}, [], []
        self.rights = {None: EVERYTHING, VM_TOKEN: EVERYTHING}
        self.others, self.rapid = None, False
        self.failures, self.down, self.paced, self.before = [], False, False, None
        self.delay, self.cuts, self._sessions = 0.0, [], {}
        self.preempted = threading.Event()
        self._written, self._generations, self._lock = {}, itertools.count(1_700_000_000_000_000), threading.Lock()
        self._server = http.server.ThreadingHTTPServer((host, 0), type("Handler", (_Handler,), {"bucket": self}))
        self._server.socket.listen(128)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        self.host = f"{host}:{self._server.server_port}"
        self.address = f"gs://{name}/team"
        self.env = {"STORAGE_EMULATOR_HOST": f"http://{self.host}"}
        self.vm_env = {**self.env, "GCE_METADATA_HOST": self.host}

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        assert not self.mismatches

    def names(self, start=""):
        """From the prefix of `address`."""
        return sorted(name[len("team/") :] for name in list(self.objects) if name.startswith(f"team/{start}"))

    def read(self, name):
        return self.objects.get(f"team/{name}", (None,))[0]

    def _allow(self, token, permission):
        rights = self.rights.get(token, self.others if token else None)
        if rights is None:
            raise RefusedError(401, "Invalid Credentials" if token else "Anonymous caller does not have access.")
        if isinstance(rights, str):
            raise RefusedError(403, rights)
        if permission not in rights:
            raise RefusedError(403, f"The caller does not have storage.objects.{permission} access to the object.")

    def _item(self, name):
        data, generation = self.objects[name]
        return {"name": name, "size": str(len(data)), "generation": str(generation), "md5Hash": _md5(data)}

    def _change(self, name, query):
        if int(query.get("ifGenerationMatch", -1)) not in (-1, self.objects.get(name, (b"", 0))[1]):
            raise RefusedError(412, "At least one of the pre-conditions you specified did not hold.")
        if self.paced and time.monotonic() < self._written.get(name, -1) + 1:
            raise RefusedError(429, f"The object {name} exceeded the rate limit for object mutation operations.")
        self._written[name] = time.monotonic()

    def _insert(self, token, described, data, query):
        name = described["name"]
        self._allow(token, "create")
        if (given := described.get("md5Hash")) not in (None, found := _md5(data)):
            raise RefusedError(400, f'Provided MD5 hash "{given}" doesn\'t match calculated MD5 hash "{found}".')
        if len(name.encode()) > 1024 or re.search("[\r\n]", name) or name in ("", ".", ".."):
            raise RefusedError(400, "The specified object name is not valid.")
        if name in self.objects and query.get("ifGenerationMatch") != "0":
            self._allow(token, "delete")
        self._change(name, query)
        self.objects[name] = data, next(self._generations)
        return self._item(name)

    def _list(self, token, query):
        self._allow(token, "list")
        start, cut = query.get("prefix", ""), query.get("delimiter")
        below = (
            name[len(start) :]
            for name in self.objects
            if name.startswith(start) and name >= query.get("startOffset", "")
        )
        rows = sorted({start + ("".join(rest.partition(cut)[:2]) if cut else rest) for rest in below})
        rows = [row for row in rows if row > query.get("pageToken", "")]
        page = rows[: self.page]
        reply = {
            "items": [self._item(row) for row in page if row in self.objects],
            "prefixes": [row for row in page if row not in self.objects],
            "nextPageToken": page[-1] if len(rows) > len(page) else None,
        }
        return {key: value for key, value in reply.items() if value}

    def resume(self, query, headers, body):
        """One PUT of a resumable upload. Returns the object, or how many of its bytes have arrived."""
        with self._lock:
            if query.get("upload_id") not in self._sessions:
                raise RefusedError(404, "No such upload.")
            token, described, data = self._sessions[query["upload_id"]]
            start, size = re.fullmatch(r"bytes (?:(\d+)-\d+|\*)/(\d+)", headers["Content-Range"]).groups()
            self.requests.append(("PUT", described["name"], len(body)))
            if start is not None and int(start) > len(data):
                raise RefusedError(400, "The upload lacks the bytes before this offset.")
            if start is not None and len(data) < int(size):
                kept = body if int(start) + len(body) == int(size) else body[: len(body) >> 18 << 18]
                data += kept[len(data) - int(start) :]
                if len(data) == int(size):
                    return self._insert(token, described, bytes(data), {})
            return len(data) if len(data) < int(size) else self._item(described["name"])

    def _make_or_delete(self, method, path, query, body):
        """Serves the bucket itself, which is not there while `name` is None."""
        discovery.document("storage.v1").check_request(method, path, query, body)
        if method == "POST" and self.name:
            raise RefusedError(409, "The requested bucket name is not available.")
        if method == "POST":
            self.name = body["name"]
            return body
        if path != f"/storage/v1/b/{self.name}":
            raise RefusedError(404, "The specified bucket does not exist.")
        if self.objects:
            raise RefusedError(409, "The bucket you tried to delete is not empty.")
        self.name = None
        return None

    def answer(self, method, path, query, headers, body):
        """Some JSON, an object's bytes with its generation, the URL of a resumable upload, or None."""
        if method != "GET" and re.fullmatch(r"/storage/v1/b(/[^/]+)?", path):
            return self._make_or_delete(method, path, query, json.loads(body or "{}"))
        described, data = _parts(headers["Content-Type"], body, query) if method == "POST" else (None, None)
        try:
            discovery.document("storage.v1").check_request(
                method,
                path.removeprefix("/upload"),
                {**query, "alt": "json"} if query.get("alt") == "media" else query,  # the document leaves it out
                described,
            )
        except discovery.MismatchError as error:
            self.mismatches.append(error)
            raise RefusedError(400, str(error)) from None
        bucket, name = re.fullmatch(r"(?:/upload)?/storage/v1/b/([^/]+)/o(?:/([^/]+))?", path).groups()
        name = described["name"] if described else name and unquote(name)
        token = headers.get("Authorization", "").removeprefix("Bearer ") or None
        if self.before:
            self.before(method, name)
        with self._lock:
            self.requests.append((method, name, len(data or b"")))
            if bucket != self.name:
                raise RefusedError(404, "The specified bucket does not exist.")
            if method == "POST" and self.rapid:
                multipart = "This bucket requires appendable objects."
                raise RefusedError(400, "Zonal buckets do not support resumable upload." if data is None else multipart)
            if method == "POST" and data is None:
                self._allow(token, "create")
                self._sessions[session := str(next(self._generations))] = token, described, bytearray()
                return f"http://{self.host}{path}?uploadType=resumable&upload_id={session}"
            if method == "POST":
                return self._insert(token, described, data, query)
            if name is None:
                return self._list(token, query)
            self._allow(token, "get" if method == "GET" else "delete")
            if name not in self.objects:
                raise RefusedError(404, f"No such object: {bucket}/{name}")
            if method == "GET":
                return self.objects[name] if query.get("alt") == "media" else self._item(name)
            self._change(name, query)
            del self.objects[name]
            return None


def _md5(data):
    return base64.b64encode(hashlib.md5(data).digest()).decode()


def _parts(kind, body, query):
    if query.get("uploadType") == "resumable":
        return json.loads(body), None
    boundary = re.fullmatch(r"multipart/related; boundary=(\S+)", kind or "")
    parts = (b"\r\n" + body).split(f"\r\n--{boundary[1]}".encode()) if boundary else []
    if query.get("uploadType") != "multipart" or len(parts) != 4 or not parts[3].startswith(b"--"):
        raise RefusedError(400, "A multipart upload has exactly two parts.")
    described, data = (part.partition(b"\r\n\r\n")[2] for part in parts[1:3])
    return json.loads(described), data


class _Handler(http.server.BaseHTTPRequestHandler):
    bucket: FakeBucket

    def log_message(self, *_):
        pass

    def _send(self, status, data=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        with contextlib.suppress(ConnectionError):  # the caller may have given up
            self.end_headers()
            self.wfile.write(data)

    def _metadata(self, key):
        told = {
            "service-accounts/default/token": json.dumps({"access_token": VM_TOKEN, "expires_in": 3599}),
            "preempted": "TRUE" if self.bucket.preempted.is_set() else "FALSE",
        }
        status = 403 if self.headers["Metadata-Flavor"] != "Google" else 200 if key in told else 404
        self._send(status, told[key].encode() if status == 200 else b"")

    def _serve(self):
        url, size, bucket = urlsplit(self.path), int(self.headers.get("Content-Length", 0)), self.bucket
        if url.path.startswith("/computeMetadata/"):
            return self._metadata(url.path.removeprefix("/computeMetadata/v1/instance/"))
        query, is_resumable = dict(parse_qsl(url.query)), self.command == "PUT"
        wanted = min(size, bucket.cuts.pop(0)) if is_resumable and size and bucket.cuts else size
        if len(body := self.rfile.read(wanted)) < size:  # an unfinished upload is invisible
            return bucket.resume(query, self.headers, body) if is_resumable else None
        time.sleep(bucket.delay)
        failure = 503 if bucket.down else bucket.failures.pop(0) if bucket.failures else None
        try:
            if isinstance(failure, int):
                raise RefusedError(failure, "Please try again.")
            if is_resumable:
                reply = bucket.resume(query, self.headers, body)
            else:
                reply = bucket.answer(self.command, url.path, query, self.headers, body)
        except RefusedError as refusal:
            status, message = refusal.args
            return self._send(status, json.dumps({"error": {"code": status, "message": message}}).encode())
        if failure:
            return None
        if isinstance(reply, str):
            return self._send(200, Location=reply)
        if isinstance(reply, int):
            return self._send(308, **({"Range": f"bytes=0-{reply - 1}"} if reply else {}))
        if isinstance(reply, tuple):
            return self._send(200, reply[0], x_goog_generation=reply[1])
        return self._send(204) if reply is None else self._send(200, json.dumps(reply).encode())

    do_GET = do_POST = do_PUT = do_DELETE = _serve
