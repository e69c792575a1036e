"""A stand-in for a node's kubelet. It runs each container's real command, with its real variables and volumes, in
mount and process namespaces of its own, and serves its log. This machine's files stand in for every image."""

import base64
import contextlib
import http.server
import itertools
import os
import shlex
import signal
import ssl
import subprocess
import threading
import time
from urllib.parse import parse_qs, urlsplit

from tests.support.emulator import now
from tests.support.pods import below, send
from tests.support.user import BIN

MISSING_IMAGE = "localhost/missing"
ROTATION = 10 << 20  # only a log's latest file is served


class Kubelet:
    def __init__(self, plane, env):
        self.plane, self.env = plane, env
        self.pods, self._addresses, self._closed = {}, itertools.count(1), False
        self.hosts = plane.folder / "hosts"
        self.names = {"localhost": "127.0.0.1"}
        (plane.folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(plane.certificate, plane.key)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        room = {"pods": "20", "cpu": "8", "memory": "8Gi"}
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_port}},
            "capacity": room,
            "allocatable": room,
        }
        assert plane.call("POST", "/api/v1/nodes", {"metadata": {"name": "node"}, "status": status})
        for work in (self._server.serve_forever, self._sync):
            threading.Thread(target=work, daemon=True).start()

    def _sync(self):
        while not self._closed:
            for spec in (self.plane.call("GET", "/api/v1/pods?fieldSelector=spec.nodeName=node") or {}).get(
                "items", []
            ):
                name = spec["metadata"]["name"]
                if name not in self.pods:
                    self.pods[name] = _Pod(self, spec, f"127.0.40.{next(self._addresses)}")
                if "deletionTimestamp" in spec["metadata"]:
                    self.pods[name].terminate(spec["metadata"]["deletionGracePeriodSeconds"])
            time.sleep(0.2)

    def close(self):
        self._closed = True
        self._server.shutdown()
        for pod in self.pods.values():
            pod.signal(signal.SIGKILL, sidecars=True)


class _Pod:
    def __init__(self, kubelet, spec, address):
        self.kubelet, self.metadata, self.spec, self.address = kubelet, spec["metadata"], spec["spec"], address
        self.folder = kubelet.plane.folder / self.metadata["name"]
        self.path = f"/api/v1/namespaces/{self.metadata['namespace']}"
        self.process, self.deleted_at, self.ended = None, None, False
        self.sidecars = {}
        self.states = {}
        kubelet.names[f"{self.spec['hostname']}.{self.spec['subdomain']}"] = address  # a pod may replace another
        kubelet.hosts.write_text("".join(f"{address} {name}\n" for name, address in kubelet.names.items()))
        threading.Thread(target=self._live, daemon=True).start()

    def _get(self, kind, name):
        """Returns the keys of a Secret or a ConfigMap. A pod waits for one that is missing."""
        while not (found := self.kubelet.plane.call("GET", f"{self.path}/{kind}/{name}")) and not self.deleted_at:
            time.sleep(0.2)
        texts, encoded = ("stringData", "data") if kind == "secrets" else ("data", "binaryData")
        decoded = {key: base64.b64decode(value) for key, value in (found or {}).get(encoded, {}).items()}
        return {**{key: value.encode() for key, value in (found or {}).get(texts, {}).items()}, **decoded}

    def _report(self, phase):
        def statuses(key):
            waiting = {"waiting": {"reason": "PodInitializing"}}
            fixed = {"imageID": "", "ready": False, "restartCount": 0}
            return [
                {"name": each["name"], "image": each["image"], "state": self.states.get(each["name"], waiting), **fixed}
                for each in self.spec[key]
            ]

        status = {"phase": phase, "podIP": self.address, "containerStatuses": statuses("containers")}
        status["initContainerStatuses"] = statuses("initContainers")
        self.kubelet.plane.call("PATCH", f"{self.path}/pods/{self.metadata['name']}/status", {"status": status})

    def _fill_volumes(self):
        self.folder.mkdir()
        for volume in self.spec["volumes"]:
            content = self._get("secrets", volume["secret"]["secretName"]) if "secret" in volume else {}
            for source in volume.get("projected", {}).get("sources", []):
                content.update(self._get("configmaps", source["configMap"]["name"]))
            folder = self.folder / volume["name"]
            folder.symlink_to(volume["hostPath"]["path"]) if "hostPath" in volume else folder.mkdir()
            for name, data in content.items():
                (folder / name).write_bytes(data)

    def _variables(self, container):
        env = {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": str(self.folder), **self.kubelet.env}
        for source in container.get("envFrom", []):
            env.update(self._get("secrets", source["secretRef"]["name"]))
        for entry in container.get("env", []):
            field = entry.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath", "")
            noted = self.metadata["annotations" if "annotations" in field else "labels"].get(
                "".join(field.split("'")[1:2]), ""
            )
            env[entry["name"]] = self.address if field == "status.podIP" else noted if field else entry.get("value", "")
        return env

    def _run(self, container):
        name = container["name"]
        if container["image"] == MISSING_IMAGE:
            self.states[name] = {"waiting": {"reason": "ErrImagePull", "message": f"{MISSING_IMAGE}: not found"}}
            self._report("Pending")
            while not self.deleted_at:
                time.sleep(0.1)
            return 1
        message = self.folder / f"{name}.message"
        message.touch()
        steps = ["mount -t tmpfs tmpfs /run", f"mount --bind {self.kubelet.hosts} /etc/hosts"]
        steps.append(f"mount --bind {self.kubelet.plane.folder}/nsswitch.conf /etc/nsswitch.conf")
        for mount in container["volumeMounts"]:
            steps += [
                f"mkdir -p {mount['mountPath']}",
                f"mount --bind {self.folder / mount['name']} {mount['mountPath']}",
            ]
        steps += [
            f"touch {container['terminationMessagePath']}",
            f"mount --bind {message} {container['terminationMessagePath']}",
        ]
        steps += [f"cd {container['workingDir']}", f"exec {shlex.join(container['command'])}"]
        argv = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec", "\n".join(steps)]
        with (self.folder / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(
                argv, env=self._variables(container), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.states[name] = {"running": {"startedAt": now()}}
        self._report("Running" if container in self.spec["containers"] else "Pending")
        if container.get("restartPolicy") == "Always":
            self.sidecars[name] = process
            return 0
        self.process = process
        return self._wait(name, process)

    def _wait(self, name, process):
        code, message = process.wait(), self.folder / f"{name}.message"
        code = 128 - code if code < 0 else code
        times = {**self.states[name]["running"], "finishedAt": now()}
        self.states[name] = {"running": None, "terminated": {"exitCode": code, "message": message.read_text(), **times}}
        return code

    def _live(self):
        self._fill_volumes()
        failed = any(
            self.deleted_at or self._run(each) for each in (*self.spec["initContainers"], *self.spec["containers"])
        )
        if self.sidecars and "terminated" in self.states.get("job", {}):
            self._report("Running")
        for name, process in reversed(self.sidecars.items()):
            send(below(process.pid)[:1], signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(2, self.spec["terminationGracePeriodSeconds"]))
            if process.poll() is None:
                send(below(process.pid)[:1])
            self._wait(name, process)
        self._report("Failed" if failed else "Succeeded")
        self.ended = True

    def signal(self, number, sidecars=False):
        for process in (self.process, *(self.sidecars.values() if sidecars else ())):
            if process and process.poll() is None:
                send(below(process.pid)[:1], number)

    def terminate(self, grace):
        if not self.deleted_at:
            self.deleted_at = time.monotonic()
            self.signal(signal.SIGTERM)
        if time.monotonic() > self.deleted_at + grace:
            self.signal(signal.SIGKILL)
        if self.ended:
            self.kubelet.plane.call("DELETE", f"{self.path}/pods/{self.metadata['name']}?gracePeriodSeconds=0")


def _handler(kubelet):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            query, (name, container) = parse_qs(url.query), url.path.split("/")[-2:]
            pod = kubelet.pods[name]
            self.send_response(200)
            self.end_headers()
            with (pod.folder / f"{container}.log").open("rb") as log:
                log.seek(max(0, os.path.getsize(log.name) - 1) // ROTATION * ROTATION)
                lines = log.readlines()
                self.wfile.write(b"".join(lines[max(0, len(lines) - int(query.get("tailLines", [len(lines)])[0])) :]))
                while query.get("follow") == ["true"] and (not pod.ended or log.tell() < os.path.getsize(log.name)):
                    self.wfile.write(log.read())
                    time.sleep(0.05)

        def log_message(self, *args):
            pass

    return Handler
