"""Cloud Scheduler, Cloud Run jobs and Secret Manager, added to an emulator's endpoint.

Every request and reply is held to Google's discovery documents, and so are the limits that they give in words. A job's
command really runs, with nothing but Python's standard library and a metadata server for its account. Nothing fires by
itself: `fire` is the clock.
"""

import base64
import copy
import datetime
import http.server
import itertools
import json
import re
import subprocess
import threading
import urllib.error
import urllib.request

from tests.support import iam
from tests.support.discovery import MismatchError, document
from tests.support.emulator import DEFAULT_ACCOUNT, NUMBER, PROJECT, Refused, now
from tests.support.pods import WORKER_PYTHON

REGIONS = ("us-central1", "europe-west4")
_IN_REGION = r"projects/[^/]+/locations/[a-z]+-[a-z]+\d+"
_CRON = r"([-*/,\d]+ ){4}[-*/,\d]+"
iam.ROLES |= {
    "roles/cloudscheduler.admin": ["cloudscheduler.*"],
    "roles/run.developer": ["run.jobs.*", "run.operations.*"],
    "roles/secretmanager.admin": ["secretmanager.*"],
    "roles/iam.serviceAccountUser": ["iam.serviceAccounts.actAs"],
}


def require(condition, message):
    if not condition:
        raise Refused(400, message)


def _listed(table, path):
    found = [each for name, each in table.items() if name.startswith(f"{path}/")]
    return {path.rpartition("/")[2]: found} if found else {}


class Scheduling:
    def __init__(self, cloud):
        self.cloud = cloud
        self.schedules, self.jobs, self.secrets = {}, {}, {}  # by name
        self.versions, self.operations = {}, {}
        self.executions, self.mismatches = [], []
        self.disabled = set()  # of the names of services
        self.allowed_regions = None  # by the organisation's policy
        self.aborts = 0  # how many of the next changes of a schedule meet another
        self.job_error = None  # with which the operation that creates a job ends
        self._ids, self._lock = itertools.count(1), threading.RLock()
        for pattern, name, serve in (
            (rf"/v1/(projects/[^/]+/locations$|{_IN_REGION}/jobs)", "cloudscheduler.v1", self._scheduler),
            (rf"/v2/{_IN_REGION}/(jobs|operations)", "run.v2", self._run),
            (r"/v1/projects/[^/]+/secrets", "secretmanager.v1", self._secret_manager),
            (r"/v1/projects/[^/]+/serviceAccounts/", "iam.v1", self._iam),
        ):
            cloud.services[pattern] = self._checked(name, serve)

    def close(self):
        for execution in self.executions:
            execution.kill()
            execution.wait()
        assert not self.mismatches

    def left(self):
        return sorted([*self.schedules, *self.jobs, *self.secrets])

    def fire(self, wait=True):
        """Each schedule makes its request. Returns the executions that began, with `.output` a file."""
        before = len(self.executions)
        for schedule in list(self.schedules.values()):
            target = schedule["httpTarget"]
            assert target["uri"].startswith(f"{self.cloud.endpoint}/")
            account = target.get("oauthToken", {}).get("serviceAccountEmail")
            headers = {"Authorization": f"Bearer {self.cloud.mint(account) if account else 'account-none'}"}
            request = urllib.request.Request(target["uri"], b"", headers, method=target.get("httpMethod", "POST"))
            try:
                urllib.request.urlopen(request).close()
            except urllib.error.HTTPError as error:
                schedule["status"] = {"code": 2, "message": f"HTTP {error.code}"}
        begun = self.executions[before:]
        for execution in begun if wait else []:
            execution.wait()
        return begun

    def _checked(self, name, serve):
        def service(method, path, query, body, headers):
            if (api := name.partition(".")[0]) in self.disabled:
                message = f"{api}.googleapis.com has not been used in project {PROJECT} before or it is disabled."
                raise Refused(403, message, "SERVICE_DISABLED")
            try:
                document(name).check_request(method, path, query, body)
                with self._lock:
                    reply = copy.deepcopy(serve(method, path[4:], query, copy.deepcopy(body), headers))
                document(name).check_reply(method, path, reply)
            except MismatchError as error:
                self.mismatches.append(str(error))
                raise Refused(400, str(error)) from None
            return reply

        return service

    def _allow(self, headers, kind, method, named, verb=None):
        usual = {"POST": "create", "DELETE": "delete", "GET": "get" if named else "list"}[method]
        self.cloud.authorize(headers, f"{kind}.{verb or usual}")

    def _act_as(self, headers, account):
        require(account in self.cloud.roles, f"The service account {account} does not exist")
        self.cloud.authorize(headers, "iam.serviceAccounts.actAs")

    def _require_allowed(self, location, what):
        require(
            self.allowed_regions is None or location in self.allowed_regions,
            f"Constraint constraints/gcp.resourceLocations violated for [orgpolicy:projects/{NUMBER}] "
            f"attempting to create a {what} in [{location}].",
        )

    def _found(self, table, name):
        if name not in table:
            raise Refused(404, f"Resource '{name}' was not found")
        return table[name]

    def _new(self, table, name, thing):
        if name in table:
            raise Refused(409, f"Resource '{name}' already exists")
        table[name] = {**thing, "name": name}
        return table[name]

    def _iam(self, method, path, query, body, headers):
        email = self.cloud.authorize(headers, None)
        roles = self.cloud.roles[email] if email else self.cloud.users_roles
        held = [each for each in body["permissions"] if iam.granted(roles, each)]
        return {"permissions": held} if held else {}

    def _scheduler(self, method, path, query, body, headers):
        if path.endswith("/locations"):
            self.cloud.authorize(headers, "cloudscheduler.locations.list")
            return {"locations": [{"name": f"{path}/{each}", "locationId": each} for each in REGIONS]}
        named = not path.endswith("/jobs")
        self._allow(headers, "cloudscheduler.jobs", method, named)
        require(path.split("/")[3] in REGIONS, f"Location '{path.split('/')[3]}' is not a valid location")
        if self.aborts and method != "GET":
            self.aborts -= 1
            raise Refused(409, "sync mutate calls cannot be queued", code="ABORTED")
        if named:
            schedule = self._found(self.schedules, path)
            return schedule if method == "GET" else (self.schedules.pop(path), {})[1]
        if method == "GET":
            return _listed(self.schedules, path)
        target = body.get("httpTarget", {})
        require(re.fullmatch(re.escape(path) + r"/[\w-]{1,500}", body.get("name", "")), "The job's name is invalid")
        require(re.fullmatch(_CRON, body.get("schedule", "")), "The schedule is invalid")
        require(len(body.get("description", "")) <= 500, "The description has more than 500 characters")
        require(re.fullmatch(r"https?://.{1,2075}", target.get("uri", "")), "The target's uri is invalid")
        if token := target.get("oauthToken"):
            self._act_as(headers, token.get("serviceAccountEmail"))
        return self._new(self.schedules, body["name"], {**body, "state": "ENABLED"})

    def _operation(self, path, error=None):
        """It is done when it is first asked about."""
        name = f"{'/'.join(path.split('/')[:4])}/operations/{next(self._ids)}"
        self.operations[name] = {"name": name, "done": True, **({"error": error} if error else {"response": {}})}
        return {"name": name}

    def _run(self, method, path, query, body, headers):
        if "/operations/" in path:
            self.cloud.authorize(headers, "run.operations.get")
            return self._found(self.operations, path)
        name, _, verb = path.partition(":")
        named = not name.endswith("/jobs")
        self._allow(headers, "run.jobs", method, named, verb)
        if not named and method == "GET":
            return _listed(self.jobs, path)
        if not named:
            return self._create_job(path, query.get("jobId", ""), body, headers)
        job = self._found(self.jobs, name)
        if method == "GET":
            return job
        if verb == "run":
            self._execute(job)
        else:
            del self.jobs[name]
            for execution in self.executions:  # a job's executions go with it
                if execution.job == name:
                    threading.Timer(0.5, execution.kill).start()
        return self._operation(path)

    def _create_job(self, path, name, body, headers):
        task = body.get("template", {}).get("template", {})
        require(re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name), f"The job's id '{name}' is invalid")
        self._require_allowed(path.split("/")[3], "job")
        require("name" not in body, "job.name must be empty on CreateJobRequest")
        require(len(task.get("containers", [])) == 1 and task["containers"][0].get("image"), "One image is needed")
        for variable in task["containers"][0].get("env", []):
            require(len(variable.get("value", "").encode()) <= 32768, f"{variable['name']} is too long")
        self._act_as(headers, task.setdefault("serviceAccount", DEFAULT_ACCOUNT))
        self._new(self.jobs, f"{path}/{name}", body)  # which stays if its operation fails
        return self._operation(path, self.job_error)

    def _execute(self, job):
        task = job["template"]["template"]
        (container,) = task["containers"]
        assert re.search(r"(^|/)python:3", container["image"]) and container["command"] == ["python3"]
        folder = self.cloud.folder / "executions" / str(next(self._ids))
        folder.mkdir(parents=True)
        server = _metadata_server(task["serviceAccount"], self.cloud.mint(task["serviceAccount"]))
        env = {
            **{name: value for name, value in self.cloud.env.items() if name == "STORAGE_EMULATOR_HOST"},
            **{variable["name"]: variable["value"] for variable in container.get("env", [])},
            **dict.fromkeys(("HOME", "TMPDIR"), str(folder)),
            "CLOUD_RUN_JOB": job["name"].rpartition("/")[2],
            "GCE_METADATA_HOST": f"127.0.0.1:{server.server_port}",
        }
        with (folder / "output").open("wb") as output:
            argv = [WORKER_PYTHON, "-S", *container.get("args", [])]
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            execution = subprocess.Popen(argv, env=env, cwd=folder, **streams)
        execution.job, execution.output = job["name"], folder / "output"
        self.executions.append(execution)
        threading.Thread(
            target=lambda: (execution.wait(), server.shutdown(), server.server_close()), daemon=True
        ).start()

    def _secret_manager(self, method, path, query, body, headers):
        path, _, verb = path.partition(":")
        name = "/".join(path.split("/")[:4])
        if verb:
            self.cloud.authorize(headers, f"secretmanager.versions.{verb.removesuffix('Version')}")
        else:
            self._allow(headers, "secretmanager.secrets", method, True)
        if path.endswith("/secrets") and method == "GET":
            return _listed(self.secrets, path)
        if path.endswith("/secrets"):
            require(re.fullmatch(r"[\w-]{1,255}", query.get("secretId", "")), "The secret's id is invalid")
            require(body.get("replication"), "A secret needs a replication policy")
            for replica in body["replication"].get("userManaged", {}).get("replicas") or [{"location": "global"}]:
                self._require_allowed(replica["location"], "secret")
            expires = body.get("expireTime") and datetime.datetime.fromisoformat(body["expireTime"])
            require(not expires or expires > datetime.datetime.now(datetime.UTC), "The secret has expired already")
            return self._new(self.secrets, f"{path}/{query['secretId']}", {**body, "createTime": now()})
        secret = self._found(self.secrets, name)
        version = f"{name.replace(PROJECT, NUMBER)}/versions/1"
        if verb == "addVersion":
            data = base64.b64decode(body["payload"]["data"], validate=True)
            require(0 < len(data) <= 65536, "The secret data must be no larger than 64KiB, and not empty")
            self.versions[name] = body["payload"]
            return {"name": version, "state": "ENABLED"}
        if verb == "access":
            return {"name": version, "payload": self._found(self.versions, name)}
        if method == "DELETE":
            del self.secrets[name]
            self.versions.pop(name, None)
            return {}
        return secret


def _metadata_server(account, token):
    told = {"email": account, "token": json.dumps({"access_token": token, "expires_in": 3599, "token_type": "Bearer"})}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            value = told.get(self.path.removeprefix("/computeMetadata/v1/instance/service-accounts/default/"))
            self.send_response(403 if self.headers.get("Metadata-Flavor") != "Google" else 200 if value else 404)
            self.end_headers()
            self.wfile.write((value or "").encode())

        def log_message(self, *args):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
    return server
