"""The Cloud TPU API v2 over HTTP, with the bits of Compute, OS Login and instance metadata that podplay and gcloud use.

A node that becomes READY gets VMs at addresses that were never used before, and loses them when it is
preempted or deleted.
"""

import copy
import datetime
import functools
import hashlib
import http.server
import itertools
import json
import re
import secrets
import ssl
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support import iam
from tests.support.discovery import document
from tests.support.pods import free_port
from tests.support.vm import Vm
from tests.support.warm import warm_up

PROJECT, NUMBER, ZONE = "my-project", "123456789", "us-central1-a"
DEFAULT_ACCOUNT = f"{NUMBER}-compute@developer.gserviceaccount.com"
TYPE = "type.googleapis.com/"
OFFERED = ("v4-8", "v4-16", "v4-32", "v5litepod-8", "v5litepod-16", "v5p-8", "v5p-16", "v6e-8", "v6e-16")
NOTICE = 5  # the seconds from a simulated maintenance event to the preemption, of which Google gives 30
API_TYPES = {"V4": "v4", "V5LITE_POD": "v5litepod", "V5P": "v5p", "V6E": "v6e"}


class Refused(Exception):
    """`code` is google.rpc.Code's name, which alone tells one 409 from another."""

    def __init__(self, status, message, reason=None, code=None):
        self.status, self.message, self.reason = status, message, reason
        self.code = code or {409: "ALREADY_EXISTS"}.get(status)


def worker_count(accelerator_type):
    generation, _, size = accelerator_type.partition("-")
    if generation in ("v5litepod", "v6e"):
        return 1 if int(size) <= 8 else int(size) // 4
    return int(size) // 8


def now():
    return datetime.datetime.now(datetime.UTC).isoformat().replace("+00:00", "Z")


def later(seconds, work, *args):
    timer = threading.Timer(seconds, work, args)
    timer.daemon = True
    timer.start()


def authorized(key, until=None):
    """A line for sshd, which then does the expiring. As the guest agent does, it drops a key whose terms it cannot read."""
    if terms := key.partition(" google-ssh ")[2]:
        try:
            until = datetime.datetime.strptime(json.loads(terms)["expireOn"], "%Y-%m-%dT%H:%M:%S%z").timestamp()
        except (ValueError, KeyError):
            return ""
    return (time.strftime('expiry-time="%Y%m%d%H%M%S" ', time.localtime(until)) if until else "") + f"{key}\n"


def _unless_its_client_died(request, client):
    if not isinstance(sys.exc_info()[1], ConnectionError):
        traceback.print_exc()


def _serve_tls(server, folder):
    """Has a server speak TLS, and returns the file with its certificate."""
    folder.mkdir(exist_ok=True)
    key, certificate = folder / "tls.key", folder / "tls.crt"
    argv = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate]
    argv += ["-subj", "/CN=emulator", "-addext", f"subjectAltName=IP:{server.server_address[0]}"]
    subprocess.run(argv, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    return str(certificate)


class Emulator:
    def __init__(self, folder, env, address="127.0.0.1", ssh_port=None, first_id=1, tls=False):
        self.folder, self.ssh_port = folder, ssh_port or free_port()
        self.nodes, self.queues, self.operations, self.hosts = {}, {}, {}, {}
        self.requests = []
        self.on_answer = lambda method, path, query, body, reply: None
        self.real_workers = True
        self.machine, self.network = Vm, "127"  # what a worker is, and the first number of its addresses
        self.throwaway_roots = False
        self.project_metadata, self.profile_keys, self.profile_user = {}, [], None
        self.profile_expiries = {}  # by key, in microseconds
        self.own = None  # the node whose instance metadata is served
        self.token = None  # that every call must carry
        self.tokens = {}  # each with its account's address and scopes
        self.services = {}  # more APIs: a pattern for paths, and what answers (method, path, query, body, headers)
        self.roles = {DEFAULT_ACCOUNT: {"roles/editor"}}  # by account, or by it and one that it may act as
        self.users_roles = ["*"]  # of every caller that is no service account
        self.granted_to_all = {"compute.subnetworks.use*", "compute.disks.use*"}  # by those resources' own policies
        self.needed = set()  # every permission that a call has needed
        self.warm_workers = True  # new workers have uv and the agent, unless they have a root of their own
        # What a startup script may change, besides the folder that holds `folder`.
        self.writable = [Path(env["UV_CACHE_DIR"]).parent] if "UV_CACHE_DIR" in env else []
        # Bad days.
        self.troubles = []  # for the next requests: a Refused, or seconds of delay
        self.trouble = lambda method, path: None
        self.page_size = 100
        self.silent_zones, self.full_zones = set(), set()
        self.zone_errors = {}  # with which the operation that creates something there ends
        self.suspend_delay = 0.3
        self.key_delay = self.create_delay = 0.1
        self.queue_open = True
        self.held = set()  # the stages at which pods rest until a test lets them go on: see `_resting`
        self.metadata_troubles = []  # what each new VM's metadata server does first: see Vm.troubles
        self._ids = itertools.count(first_id)
        self._lock = threading.RLock()
        self._server = http.server.ThreadingHTTPServer((address, 0), _handler(self))
        self._server.socket.listen(128)
        self._server.handle_error = _unless_its_client_died
        self.address = f"{address}:{self._server.server_port}"
        self.endpoint = f"http://{self.address}"
        self.env = {**env, **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"), self.address)}
        if tls:  # the controller sends credentials over nothing else
            self.endpoint = f"https://{self.address}"
            self.env = {**env, "REQUESTS_CA_BUNDLE": _serve_tls(self._server, folder)}
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self._server.shutdown()
        with self._lock:
            self.real_workers = False
            for key in list(self.hosts):
                self._power_off(key)

    def changes(self):
        return [(method, path) for method, path in self.requests if method != "GET" and "GuestAttr" not in path]

    # What happens to pods.

    def add(self, name, accelerator_type="v4-16", zone=ZONE, project=PROJECT, **fields):
        node = {"acceleratorType": accelerator_type, "runtimeVersion": "tpu-ubuntu2204-base", **fields}
        self._create((project, zone, name), {"networkConfig": {"enableExternalIps": True}, **node})
        self._boot((project, zone, name))
        self.nodes[project, zone, name].update(fields)
        return self.nodes[project, zone, name]

    def add_queue(self, name, nodes):
        """A queued resource as other tools make them: its nodes have names of their own, and are no slices."""
        key, node = (PROJECT, ZONE, name), {"acceleratorType": "v4-8", "runtimeVersion": "tpu-ubuntu2204-base"}
        self.queues[key] = {
            "name": "projects/{}/locations/{}/queuedResources/{}".format(*key),
            "tpu": {"nodeSpec": [{"nodeId": each, "node": node} for each in nodes]},
            "state": {"state": "ACTIVE"},
            "createTime": now(),
        }
        for each in nodes:
            self.add(each, "v4-8", queuedResource=f"projects/{NUMBER}/locations/{ZONE}/queuedResources/{name}")

    def node(self, name):
        return next(node for key, node in self.nodes.items() if key[2] == name)

    def workers(self, name):
        return next(hosts for key, hosts in self.hosts.items() if key[2] == name)

    def preempt(self, name, admitted_after=0):
        key = next(key for key in self.nodes if key[2] == name)
        self._power_off(key, disk_too=True)
        later(admitted_after, self._admit_preemption, key)

    def _admit_preemption(self, key):
        with self._lock:
            queue = (*key[:2], self.nodes[key].get("queuedResource", "").rpartition("/")[2])
            if queue in self.queues:
                self.queues[queue]["state"] = {"state": "SUSPENDING", "stateInitiator": "SERVICE"}
                later(self.suspend_delay, self.suspend, queue)
            self.nodes[key]["state"] = "PREEMPTED"

    def delete_by_hand(self, name):
        """As the console does with a node of a queued resource, which stays."""
        with self._lock:
            queue = (PROJECT, ZONE, self.node(name)["queuedResource"].rpartition("/")[2])
            self.queues[queue]["state"] = {"state": "SUSPENDING", "stateInitiator": "USER"}
            later(self.suspend_delay, self.suspend, queue)

    def _resting(self, stage, work):
        """Does the work after a moment, and not while a test holds the stage.

        At "booted" the VMs run their startup scripts, and the pod is not ready yet. At "emptied" a pod that is being
        deleted has no VM left, and looks like one that a user has emptied.
        """

        def go_on():
            with self._lock:
                self._resting(stage, work) if stage in self.held else work()

        later(0.05, go_on)

    def suspend(self, queue):
        with self._lock:
            if queue in self.queues:
                self._remove_slices(queue)
                self.queues[queue]["state"]["state"] = "SUSPENDED"

    def _create(self, key, node):
        if config := node.get("acceleratorConfig"):
            chips = 1
            for side in config["topology"].split("x"):
                chips *= int(side)
            generation = API_TYPES[config["type"]]
            node["acceleratorType"] = f"{generation}-{chips * (1 if generation in ('v5litepod', 'v6e') else 2)}"
        if encryption := node.get("bootDiskConfig", {}).get("customerEncryptionKey"):
            encryption["kmsKeyName"] += "/cryptoKeyVersions/1"
        name = "projects/{}/locations/{}/nodes/{}".format(*key)
        identity = str(7_000_000_000_000_000_000 + next(self._ids))
        self.nodes[key] = {
            **node,
            "name": name,
            "id": identity,
            "state": "CREATING",
            "apiVersion": "V2",
            "createTime": now(),
        }

    def _boot(self, key, state="READY"):
        with self._lock:
            node = self.nodes[key]
            serial, count = int(node["id"]) % 250, worker_count(node["acceleratorType"])
            networks = node.get("networkConfigs") or [node.get("networkConfig", {})]
            place = self.folder / node["id"]
            endpoints, addresses, hosts = [], [], []
            for worker in range(count):
                low = count - worker  # so that sorting by address would get the order wrong
                inside, outside = (f"{self.network}.{serial}.{side + low // 250}.{1 + low % 250}" for side in (10, 20))
                addresses.append((inside, outside))
                access = {"accessConfig": {"externalIp": outside}} if networks[0].get("enableExternalIps") else {}
                endpoints += [{"ipAddress": inside, "port": 8470, **access}]
                endpoints += [{"ipAddress": f"127.{serial}.30.{worker + 1}"}] * (len(networks) - 1)
            node["networkEndpoints"] = endpoints
            given = node.get("serviceAccount", {})
            account = (given.get("email") or DEFAULT_ACCOUNT, given.get("scope") or [iam.EVERY_API])
            for worker, (inside, outside) in enumerate(addresses if self.real_workers else []):
                told = functools.partial(self.told_to_worker, node, worker)
                hosts.append(
                    self.machine(self, place / f"w{worker}", inside, place / "keys-%u", [outside], told, account)
                )
                self._warm_up(hosts[-1], node.get("metadata", {}))
            self.hosts[key] = hosts
            node["state"] = state
            self._deliver_keys(key)
            for host in hosts:
                host.run_startup_script()

    def _warm_up(self, host, metadata):
        if self.warm_workers and type(host) is Vm and not (self.throwaway_roots or metadata.get("startup-script")):
            warm_up(host)

    def admitted(self, own_metadata):
        """Returns the users and keys that a VM with this metadata lets in, each with its expiry if OS Login has one."""
        metadata = {**self.project_metadata, **own_metadata}
        if metadata.get("enable-oslogin", "").lower() != "true":
            return [(*line.split(":", 1), 0) for line in metadata.get("ssh-keys", "").splitlines() if line]
        needs = ("compute.instances.osLogin", "iam.serviceAccounts.actAs")
        keys = self.profile_keys if all(iam.granted(self.users_roles, each) for each in needs) else []
        return [(self.profile_user, key, self.profile_expiries.get(key, 0) / 1e6) for key in keys]

    def _write_keys(self, folder, metadata):
        lines = self.admitted(metadata)
        earlier = {path.name.removeprefix("keys-") for path in folder.glob("keys-*")}
        for user in {user for user, *_ in lines} | earlier:
            keys = "".join(authorized(key, until) for owner, key, until in lines if owner == user)
            (folder / f"keys-{user}").write_text(keys)

    def _deliver_keys(self, key):
        if (node := self.nodes.get(key)) and self.hosts.get(key):
            self._write_keys(self.folder / node["id"], node.get("metadata", {}))

    def _power_off(self, key, disk_too=False):
        for host in self.hosts.pop(key, []):
            host.destroy(disk_too)

    def _remove_slices(self, queue):
        for spec in self.queues[queue]["tpu"]["nodeSpec"]:
            self._power_off((*queue[:2], spec["nodeId"]))
            self.nodes.pop((*queue[:2], spec["nodeId"]), None)

    def _serve_queue(self, key):
        with self._lock:
            queue = self.queues.get(key)
            if queue and not self.queue_open:
                later(0.1, self._serve_queue, key)
            elif queue and key[1] in self.full_zones:
                queue["state"] = {
                    "state": "FAILED",
                    "failedData": {"error": {"code": 8, "message": "Insufficient capacity"}},
                }
            elif queue:
                specs = queue["tpu"]["nodeSpec"]
                for spec in specs:
                    link = {"queuedResource": f"projects/{NUMBER}/locations/{key[1]}/queuedResources/{key[2]}"}
                    self._create(
                        (*key[:2], spec["nodeId"]),
                        {**copy.deepcopy(spec["node"]), **link, "multisliceNode": len(specs) > 1},
                    )
                    self._boot((*key[:2], spec["nodeId"]), "CREATING")
                queue["state"] = {"state": "PROVISIONING"}
                self._resting("booted", functools.partial(self._activate_queue, key, queue))

    def _activate_queue(self, key, queue):
        if queue["state"]["state"] == "PROVISIONING":
            queue["state"] = {"state": "ACTIVE"}
            for spec in queue["tpu"]["nodeSpec"]:
                self.nodes[*key[:2], spec["nodeId"]]["state"] = "READY"

    def _operation(self, key, work, delay=0.05, then=None):
        """`work` may return the error that it ends with. `then` is a stage to rest at next, and the work after that."""
        name = "projects/{}/locations/{}/operations/operation-{}".format(*key[:2], next(self._ids))
        self.operations[name] = {"name": name, "metadata": {"@type": TYPE + "google.cloud.tpu.v2.OperationMetadata"}}

        def finish(work, then=None):
            with self._lock:
                error = work()
                if then and not isinstance(error, dict):
                    return self._resting(then[0], lambda: finish(then[1]))
                node = {
                    "@type": TYPE + "google.cloud.tpu.v2.Node",
                    **self.nodes.get(key, {}),
                    "upcomingMaintenance": {},
                }
                response = node if key in self.nodes else {"@type": TYPE + "google.protobuf.Empty"}
                self.operations[name].update(
                    done=True, **({"error": error} if isinstance(error, dict) else {"response": response})
                )

        later(delay, finish, work, then)
        return self.operations[name]

    # The API.

    def answer(self, method, path, query, body, headers):
        if path.startswith("/computeMetadata/"):
            return self._metadata(path.removeprefix("/computeMetadata/v1/"))
        self.requests.append((method, path))
        trouble = self.troubles.pop(0) if self.troubles else self.trouble(method, path)
        if isinstance(trouble, Refused):
            raise trouble
        time.sleep(trouble or 0)
        for pattern, service in self.services.items():
            if re.match(pattern, path):
                return service(method, path, query, body, headers)
        caller = self.authorize(headers, iam.permission_for(method, path))
        if not caller and self.token and headers.get("Authorization") != f"Bearer {self.token}":
            raise Refused(401, "Request had invalid authentication credentials.")
        if path.endswith(":testIamPermissions"):
            return self._test_permissions(headers, path, query, body)
        with self._lock:
            reply = copy.deepcopy(self._route(method, path, query, copy.deepcopy(body)))
        self.on_answer(method, path, query, body, reply)
        return reply

    def mint(self, email, scopes=(iam.EVERY_API,)):
        token = f"account-{secrets.token_hex(8)}"
        self.tokens[token] = (email, list(scopes))
        return token

    def authorize(self, headers, permission):
        """Refuses a caller that may not do this. Returns the address of one that is a service account."""
        self.needed.update(filter(None, [permission]))
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        if not token.startswith("account-"):
            self._require(self.users_roles, permission)
            return None
        if not (account := self.tokens.get(token)):
            raise Refused(401, "Request had invalid authentication credentials.")
        email, scopes = account
        if not iam.in_scope(scopes, permission or ""):
            raise Refused(403, "Request had insufficient authentication scopes.", "ACCESS_TOKEN_SCOPE_INSUFFICIENT")
        self._require(self.roles.get(email, ()), permission)
        return email

    def _require(self, roles, permission):
        if permission and not iam.granted([*roles, *self.granted_to_all], permission):
            raise Refused(403, f"Permission '{permission}' denied", "IAM_PERMISSION_DENIED")

    def _test_permissions(self, headers, path, query, body):
        on_account = "/serviceAccounts/" in path
        document("iam.v1" if on_account else "cloudresourcemanager.v1").check_request("POST", path, query, body)
        email = self.authorize(headers, None)
        roles = self.roles.get(email, ()) if email else self.users_roles
        roles = [*roles, *self.roles.get((email, path.rpartition("/")[2].partition(":")[0]), ())]
        held = [each for each in body["permissions"] if iam.granted(roles, each)]
        return {"permissions": held} if held else {}

    def _route(self, method, path, query, body):
        if path.startswith("/compute/v1/projects/"):
            items = [{"key": key, "value": value} for key, value in self.project_metadata.items()]
            return {"name": PROJECT, "commonInstanceMetadata": {"items": items}}
        if path.startswith("/v1/users/"):
            return self._os_login(method, body)
        if path.endswith("/locations"):
            return {
                "locations": [{"locationId": zone} for zone in sorted({key[1] for key in (*self.nodes, *self.queues)})]
            }
        if path.endswith("/acceleratorTypes"):
            return {"acceleratorTypes": [{"name": f"{path[4:]}/{each}", "type": each} for each in OFFERED]}
        if path.endswith(":simulateMaintenanceEvent"):
            return self._simulate_maintenance(method, path, query, body)
        project, zone, kind, name, verb = re.fullmatch(
            r"/v2/projects/(.+?)/locations/(.+?)/(\w+)/?([^:]*):?(.*)", path
        ).groups()
        if kind == "operations":
            return self.operations[path.removeprefix("/v2/")]
        table = self.nodes if kind == "nodes" else self.queues
        key = (project, zone, name or query.get("nodeId") or query.get("queuedResourceId"))
        if method == "GET" and not name:
            return self._list(kind, table, project, zone, int(query.get("pageToken") or 0))
        if not name:
            if key in table:
                raise Refused(409, f"Resource '{key[2]}' already exists")
            if zone in self.zone_errors:
                return self._operation(key, lambda: self.zone_errors[zone])
            return self._create_node(key, body) if kind == "nodes" else self._create_queue(key, body)
        if key not in table:
            raise Refused(404, f"Resource '{path}' was not found")
        if method == "GET":
            return table[key]
        if method == "PATCH":
            return self._update_node(key, query["updateMask"].split(","), body)
        return self._change_node(verb, key, body) if kind == "nodes" else self._delete_queue(key, query)

    def _list(self, kind, table, project, zone, start):
        if kind == "queuedResources" and zone == "-":
            raise Refused(400, "Malformed name")
        silent = sorted(self.silent_zones if zone == "-" else self.silent_zones & {zone})
        found = [
            each for key, each in table.items() if key[0] == project and zone in ("-", key[1]) and key[1] not in silent
        ]
        more = {"nextPageToken": str(start + self.page_size)} if start + self.page_size < len(found) else {}
        return {kind: found[start : start + self.page_size], "unreachable": silent if start == 0 else [], **more}

    def _create_node(self, key, body):
        if not body.get("runtimeVersion") or ("acceleratorType" in body) == ("acceleratorConfig" in body):
            raise Refused(400, "A runtime version, and one of accelerator type and config, are required")
        self._create(key, body)

        node = self.nodes[key]

        def unless_full(work):
            if self.nodes.get(key) is not node or node["state"] != "CREATING":
                return {"code": 10, "message": "The node has gone while it was being created"}
            if key[1] in self.full_zones:
                self._power_off(key)
                del self.nodes[key]
                return {"code": 8, "message": f'There is no more capacity in the zone "{key[1]}"'}
            return work()

        boot = functools.partial(unless_full, lambda: self._boot(key, "CREATING"))
        finish = functools.partial(unless_full, lambda: node.update(state="READY"))
        return self._operation(key, boot, self.create_delay, ("booted", finish))

    def _update_node(self, key, mask, body):
        node = self.nodes[key]
        if not set(mask) <= {"description", "tags", "labels", "metadata"}:
            raise Refused(400, f"{mask} cannot be updated")
        if node["state"] == "PREEMPTED":
            raise Refused(400, "update is not supported while in state PREEMPTED")
        for field in mask:
            node.pop(field, None)
        node.update({field: body[field] for field in mask if field in body})
        later(self.key_delay, self._deliver_keys, key)
        return self._operation(key, lambda: None)

    def _change_node(self, verb, key, body):
        node = self.nodes[key]
        if verb == "getGuestAttributes":
            return {
                "guestAttributes": [self._attributes(node, number, host) for number, host in enumerate(self.hosts[key])]
            }
        if verb == "start":
            return self._operation(key, lambda: self._boot(key))
        node["state"] = "DELETING"
        return self._operation(key, lambda: (self._power_off(key), self.nodes.pop(key)))

    def _simulate_maintenance(self, method, path, query, body):
        """Only v2alpha1 has it. A spot node gets its notice, and is preempted soon after."""
        document("tpu.v2alpha1").check_request(method, path, query, body)
        key = tuple(path.partition(":")[0].split("/")[3::2])
        if key not in self.nodes:
            raise Refused(404, f"Resource '{path}' was not found")
        if self.nodes[key].get("schedulingConfig", {}).get("spot"):
            for host in self.hosts[key]:
                host.give_notice()
            later(NOTICE, self.preempt, key[2])
        return self._operation(key, lambda: None)

    def _attributes(self, node, number, host):
        items = [
            ("hostkeys", *host.host_key.split()),
            ("deviceInfo", "hostname", f"t1v-n-{node['id'][-8:]}-w-{number}"),
            *((*name.split("/"), value) for name, value in list(host.guest_attributes.items())),
        ]
        return {
            "queryValue": {"items": [dict(zip(("namespace", "key", "value"), item, strict=True)) for item in items]}
        }

    def _create_queue(self, key, body):
        (spec,) = body["tpu"]["nodeSpec"]
        several = spec.pop("multisliceParams", None)
        names = [f"{several['nodeIdPrefix']}-{n}" for n in range(several["nodeCount"])] if several else [spec["nodeId"]]
        self.queues[key] = {
            **body,
            "name": "projects/{}/locations/{}/queuedResources/{}".format(*key),
            "tpu": {"nodeSpec": [{**spec, "nodeId": name} for name in names]},
            "state": {"state": "WAITING_FOR_RESOURCES"},
            "createTime": now(),
        }
        later(self.create_delay, self._serve_queue, key)
        return self._operation((*key[:2], None), lambda: None)

    def _delete_queue(self, key, query):
        state = self.queues[key]["state"]["state"]
        if state in ("PROVISIONING", "SUSPENDING") or (state == "ACTIVE" and query.get("force") != "true"):
            raise Refused(400, f"DeleteQueuedResource is not supported when state is {state}")
        if state == "ACTIVE":  # its nodes are deleted first, as a user would
            self.queues[key]["state"] = {"state": "SUSPENDING", "stateInitiator": "USER"}
            then = ("emptied", lambda: self.queues.pop(key, None) and None)
            return self._operation((*key[:2], None), lambda: self.suspend(key), then=then)
        self.queues[key]["state"] = {"state": "DELETING"}
        return self._operation((*key[:2], None), lambda: (self._remove_slices(key), self.queues.pop(key)))

    def _os_login(self, method, body):
        if method == "POST":
            if body["key"] not in self.profile_keys:
                self.profile_keys.append(body["key"])
            self.profile_expiries[body["key"]] = int(body.get("expirationTimeUsec", 0))
            for key in self.nodes:
                later(self.key_delay, self._deliver_keys, key)
        keys = {}
        for key in self.profile_keys:
            fingerprint, until = hashlib.sha256(key.encode()).hexdigest(), self.profile_expiries.get(key)
            keys[fingerprint] = {"key": key, "fingerprint": fingerprint}
            keys[fingerprint].update({"expirationTimeUsec": str(until)} if until else {})
        accounts = [{"username": "spare"}, {"username": self.profile_user, "primary": True}]
        profile = {"sshPublicKeys": keys, "posixAccounts": accounts if keys else []}
        return {"loginProfile": profile} if method == "POST" else profile

    def told_to_worker(self, node, number):
        _, project, _, zone, _, name = node["name"].split("/")
        env = {"ACCELERATOR_TYPE": node["acceleratorType"], "CONSUMER_PROJECT_ID": project, "NODE_ID": name}
        env |= {"WORKER_ID": number, "ZONE": zone}
        step = len(node.get("networkConfigs") or [None])
        attributes = {
            "accelerator-type": node["acceleratorType"],
            "agent-worker-number": str(number),
            "enable-guest-attributes": "true",
            "instance-id": name,
            "tpu-env": "".join(f"{key}: '{value}'\n" for key, value in env.items()),
            "worker-network-endpoints": ",".join(
                f"unknown:unknown:{each['ipAddress']}" for each in node["networkEndpoints"][::step]
            ),
            **node.get("metadata", {}),
        }
        return {
            "project/project-id": project,
            **{f"project/attributes/{key}": value for key, value in self.project_metadata.items()},
            "instance/id": f"{node['id'][-12:]}{number:03}",
            "instance/name": f"t1v-n-{node['id'][-8:]}-w-{number}",
            "instance/zone": f"projects/{NUMBER}/zones/{zone}",
            **{f"instance/attributes/{key}": value for key, value in attributes.items()},
        }

    def _metadata(self, path):
        """For a controller that is itself on a worker."""
        node = self.own or {}
        name = node.get("name", "").rpartition("/")[2]
        env = {"ACCELERATOR_TYPE": node.get("acceleratorType"), "NODE_ID": name, "ZONE": ZONE}
        endpoints = [f"unknown:unknown:{each['ipAddress']}" for each in node.get("networkEndpoints", [])]
        known = {
            "project/project-id": PROJECT,
            "instance/attributes/worker-network-endpoints": ",".join(endpoints),
            "instance/attributes/tpu-env": "".join(f"{key}: '{value}'\n" for key, value in env.items()),
        }
        known["instance/attributes/accelerator-type"] = node.get("acceleratorType")
        known.update({f"instance/attributes/{key}": value for key, value in node.get("metadata", {}).items()})
        known["instance/attributes/"] = "\n".join(key.split("/")[2] for key in known if "/attributes/" in key)
        if not node or path not in known:
            raise Refused(404, "not found")
        return known[path]


def _handler(emulator):
    class Handler(http.server.BaseHTTPRequestHandler):
        def serve(self):
            url = urlsplit(self.path)
            query = {key: values[0] for key, values in parse_qs(url.query).items()}
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            try:
                status, reply = 200, emulator.answer(self.command, unquote(url.path), query, body, self.headers)
            except Refused as refusal:
                details = [{"@type": TYPE + "google.rpc.ErrorInfo", "reason": refusal.reason}] if refusal.reason else []
                status, reply = (
                    refusal.status,
                    {"error": {"code": refusal.status, "message": refusal.message, "details": details}},
                )
                reply["error"].update({"status": refusal.code} if refusal.code else {})
            data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PATCH = do_DELETE = serve

        def log_message(self, *args):
            pass

    return Handler
