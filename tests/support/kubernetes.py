"""A real Kubernetes control plane on loopback: etcd, the API server, the controller manager and the scheduler."""

import json
import ssl
import subprocess
import urllib.request

from tests.support.pods import eventually, free_port
from tests.support.user import ROOT

BIN = ROOT / ".tools/kubernetes/bin"
TOKEN = "test-token"


class ControlPlane:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.key, self.certificate, self.kubeconfig = (
            folder / "key.pem",
            folder / "certificate.pem",
            folder / "kubeconfig",
        )
        subprocess.run(
            [
                *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"),
                *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", self.key, "-out", self.certificate),
            ],
            check=True,
            capture_output=True,
        )
        (folder / "tokens").write_text(f"{TOKEN},admin,1,system:masters\n")
        store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
        self.url = f"https://127.0.0.1:{port}"
        self.context = ssl.create_default_context(cafile=self.certificate)
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "test", "cluster": {"server": self.url, "certificate-authority": str(self.certificate)}}
            ],
            "users": [{"name": "admin", "user": {"token": TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))
        self._start(
            "etcd",
            f"--data-dir={folder}/etcd --unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store} "
            f"--listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}",
        )
        self._start(
            "kube-apiserver",
            f"--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} "
            f"--tls-cert-file={self.certificate} --tls-private-key-file={self.key} --token-auth-file={folder}/tokens "
            f"--service-account-key-file={self.key} --service-account-signing-key-file={self.key} "
            "--allow-privileged --service-account-issuer=test "
            "--endpoint-reconciler-type=none --service-cluster-ip-range=127.99.0.0/24 "
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition --kubelet-preferred-address-types=InternalIP",
        )
        eventually(lambda: self.call("GET", "/api/v1/namespaces/default"), 120)
        shared = f"--kubeconfig={self.kubeconfig} --leader-elect=false --secure-port=0"
        self._start("kube-controller-manager", f"{shared} --controllers=job,garbagecollector")
        self._start("kube-scheduler", shared)

    def _start(self, program, options):
        with (self.folder / f"{program}.log").open("w") as log:
            self.processes.append(subprocess.Popen([BIN / program, *options.split()], stdout=log, stderr=log))

    def call(self, method, path, body=None):
        """The reply, or None if there was an error."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind}
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers, method=method)
        try:
            with urllib.request.urlopen(request, context=self.context, timeout=30) as reply:
                return json.load(reply)
        except OSError:
            return None

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
