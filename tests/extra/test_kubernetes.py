"""The same verbs against a real control plane, with a stand-in for the kubelet."""

import base64
import functools
import http.server
import json
import os
import re
import shutil
import signal
import subprocess
import threading

import pytest
import yaml
from ansible_collections.podplay.tpu.plugins.plugin_utils.backends.kubernetes import kueue, launch
from ansible_collections.podplay.tpu.plugins.plugin_utils.backends.kubernetes.cluster import Cluster
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.settings import Options

from tests.plugin_utils.backends.contract import Contract, Site
from tests.support.jobs import CHECKPOINTING, script
from tests.support.kubelet import MISSING_IMAGE, Kubelet
from tests.support.kubernetes import BIN, ControlPlane
from tests.support.kueue import Kueue
from tests.support.pods import eventually
from tests.support.user import ROOT, WHEELS, User


@pytest.fixture(scope="module")
def plane(tmp_path_factory, base_env):
    plane = ControlPlane(tmp_path_factory.mktemp("kubernetes"))
    kubelet = plane.kubelet = Kubelet(
        plane, {**base_env, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(WHEELS), "PIP_CONFIG_FILE": os.devnull}
    )
    yield plane
    kubelet.close()
    plane.close()


@pytest.fixture
def team(tmp_path, base_env, plane):
    """A user with a namespace and a remote."""
    user = User(tmp_path / "ada", {**base_env, "KUBECONFIG": str(plane.kubeconfig)})
    user.namespace = f"test-{os.urandom(3).hex()}"
    assert plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": user.namespace}})
    user.git("init", "-q", "--bare", "../origin.git")
    user.git("remote", "add", "origin", f"file://{user.folder}/origin.git")
    configure(user)
    return user


def configure(user, **options):
    settings = {"plugin": "podplay.tpu.workers", "source": "kubernetes", "context": "test", "namespace": user.namespace}
    user.inventory = user.write("../k8s.tpu.yml", json.dumps({**settings, "nodes": 2, **options}))


def cluster(user, plane):
    return Cluster({"kubeconfig": str(plane.kubeconfig), "context": "test", "namespace": user.namespace})


def with_store(user, **options):
    """Gives the pods a folder that the controller sees too."""
    (store := user.folder / "store").mkdir()
    volumes = [{"name": "store", "hostPath": {"path": str(store)}}]
    job = {"name": "job", "volumeMounts": [{"name": "store", "mountPath": str(store)}]}
    configure(user, pod_patch={"volumes": volumes, "containers": [job]}, **options)
    return str(store)


def push(user, source=None):
    if source is not None:
        user.write("job.py", source)
    user.commit()
    user.git("push", "-q", "origin", "main")


class TestKubernetes(Contract):
    @pytest.fixture
    def site(self, team, plane):
        given = {"kubeconfig": str(plane.kubeconfig), "context": "test", "namespace": team.namespace, "nodes": 2}
        return Site(team, cluster={**dict.fromkeys(Options.__annotations__), **given})


def test_every_machines_manifests_pass_strict_validation(team, plane):
    plane.call(
        "POST",
        f"/api/v1/namespaces/{team.namespace}/secrets",
        {"metadata": {"name": "deploy"}, "stringData": {"a": "b"}},
    )
    push(team, "")
    patch = {
        "containers": [{"name": "job", "env": [{"name": "NCCL_ALGO", "value": "Tree"}]}],
        "priorityClassName": "high",
    }
    pods = {}
    for machine, more in {
        "cpu": {"git_secret": "deploy"},
        "gpu": {"gpus": 4, "gpu_type": "nvidia-l4"},
        "a3-tcpx": {"tcpx_daemon_image": "mirror/daemon:v9", "pod_patch": patch},
        "tpu": {"accelerator_type": "v5e-16", "nodes": None},
    }.items():
        configure(team, machine=machine, **more)
        printed = team.podplay(
            "run", "job.py", "--dry-run", "--secret", "KEY", KEY="hunter2", KUBECONFIG="/nowhere"
        ).out
        assert "hunter2" not in printed
        manifests = team.write("../manifests.yml", printed)
        accepted = team.shell(BIN / "kubectl", "apply", "--dry-run=server", "--validate=strict", "-f", manifests)
        assert accepted.out.count("created") == printed.count("\nkind: ") > 3
        launch.create(cluster(team, plane), [launch.KubernetesLaunch({}, list(yaml.safe_load_all(printed)), {})])
        team.shell(BIN / "kubectl", "delete", "jobs", "--all", "-n", team.namespace)
        job = next(yaml.safe_load_all(printed))["spec"]
        pods[machine] = {**job["template"]["spec"], "count": job["completions"]}
    assert pods["gpu"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "4"}
    assert list(pods["tpu"]["nodeSelector"].values()) == ["tpu-v5-lite-podslice", "4x4"]
    assert (pods["tpu"]["count"], pods["tpu"]["containers"][0]["resources"]["limits"]) == (4, {"google.com/tpu": "4"})
    a3 = pods["a3-tcpx"]
    assert (a3["initContainers"][-1]["image"], a3["initContainers"][-1]["restartPolicy"]) == (
        "mirror/daemon:v9",
        "Always",
    )
    env = {entry["name"]: entry.get("value") for entry in a3["containers"][0]["env"]}
    assert (env["NCCL_ALGO"], env["NCCL_PROTO"], a3["hostNetwork"], a3["priorityClassName"]) == (
        "Tree",
        "Simple",
        True,
        "high",
    )


def test_real_jax_runs_on_two_pods_while_those_of_another_run_restart_together(team):
    source = script("""
        print("attempt", attempt := os.environ["PODPLAY_ATTEMPT"])
        open(os.environ["PODPLAY_OUTPUT"] + "/attempt", "w").write(attempt)
        if me and attempt == "1":
            time.sleep(1)  # the other has succeeded by now
            os.kill(os.getpid(), signal.SIGSEGV)
    """)
    shutil.copytree(ROOT / "examples", team.repo, dirs_exist_ok=True)
    push(team, source)
    configure(team, accelerator_type="v4-16")
    restarting = team.background("run", "job.py", "--image", "own", "--restarts", "2")
    run = eventually(lambda: re.search(r"The Job is podplay-(.*)\.", restarting.output.read_text()))[1]
    out = team.playbook("run", "-e", "script=pmap.py").out

    assert restarting.wait(180) == 0
    assert re.search("Attempt 1 failed on worker 1.*\nRestart 1 of 2.", restarting.output.read_text())
    for attempt in (1, 2):
        folder = team.repo / f"podplay-logs/{run}/attempt-{attempt}"
        assert (folder / "worker-0.log").read_text() == f"attempt {attempt}\n"
        assert (folder / "worker-1/output/attempt").read_text() == str(attempt)

    assert "[w0] global device count: 8\n[w0] local device count: 4\n[w0] pmap result: [8. 8. 8. 8.]" in out
    status = team.status()
    assert (status["state"], [worker["exit_code"] for worker in status["workers"]]) == ("succeeded", [0, 0])
    shutil.rmtree(team.repo / "podplay-logs")
    assert team.podplay("collect", "--json").json()["missing"] == []
    assert "pmap result" in (team.logs() / "worker-0.log").read_text()
    assert team.podplay("logs", "--process", "0", "--tail", "1").out == "[w0] pmap result: [8. 8. 8. 8.]\n"


def test_a_shell_line_with_lfs_files_and_secrets_fails_behind_a_pipe_and_the_other_pod_saves(team):
    team.git("lfs", "install", "--local")
    team.git("lfs", "track", "*.bin")
    team.write("weights.bin", "KEY")
    failing = "if me: time.sleep(2); raise ValueError(os.environ[open('weights.bin').read()] * 9000)"
    push(team, CHECKPOINTING.replace("time.sleep(600)", f"{failing}\ntime.sleep(600)"))
    line = "PYTHONPATH=. python job.py | tee log && echo next"
    own = {"podplay_uv_env": {"UV_INDEX_TEAM_PASSWORD": "hunter2"}, "podplay_post_install": "env | grep ^UV_INDEX_TEAM"}
    flags = "--secret", "KEY", "--restarts", "1", "-e", json.dumps(own), "--json"
    status = team.podplay("run", "--command", line, *flags, code=1, KEY="qzqx").json()
    assert "--restart-on any" in status["restarts"]["given_up"]
    assert (
        "hunter2" not in team.shell(BIN / "kubectl", "get", "jobs,configmaps", "-n", team.namespace, "-o", "json").out
    )
    cause = status["cause"]
    assert (cause["worker"], cause["kind"], set(cause["summary"].removeprefix("ValueError: "))) == (
        1,
        "exception",
        {"*"},
    )
    assert (team.logs() / "worker-0.log").read_text().endswith("up\nsaved\n")


def test_a_failed_run_that_nobody_followed_keeps_every_log_and_its_output(team, plane):
    source = script("""
        out = sys.argv[2]
        os.mkdir(f"{out}/deep")
        open(f"{out}/deep/result", "wb").write(bytes(range(256)) * 19_000)
        os.symlink("deep/result", f"{out}/latest")
        if me == 0:
            sys.exit()
        if me == 1:
            open(f"{out}/large", "wb").truncate(20_000_000)
            while not os.path.exists(sys.argv[1]):
                time.sleep(0.1)
            sys.exit(7)
        signal.signal(signal.SIGTERM, lambda *_: (time.sleep(3), print("saved"), sys.exit()))
        open(sys.argv[1], "w")
        time.sleep(600)
    """)
    push(team, source)
    configure(team, nodes=3)
    gate = str(team.folder / "gate")
    args = [gate, "$PODPLAY_OUTPUT"]
    run = team.podplay("run", "job.py", "-d", "--image", "own", "--name", "trial", "--expand", "--", *args).out.strip()
    job = f"/apis/batch/v1/namespaces/{team.namespace}/jobs/podplay-{run}"
    eventually(
        lambda: "Failed" in [each["type"] for each in plane.call("GET", job)["status"].get("conditions", [])], 180
    )
    status = team.status()
    assert (status["state"], status["cause"]["worker"], status["name"], status["args"]) == (
        "failed",
        1,
        "trial",
        args,
    )
    assert [worker["exit_code"] for worker in status["workers"]] == [0, 7, 0]

    assert "such as output/large" in team.podplay("collect", code=1).err
    assert (team.logs() / "worker-2.log").read_text() == "saved\n"
    for worker in range(3):
        assert (team.logs() / f"worker-{worker}/output/latest").read_bytes() == bytes(range(256)) * 19_000


def test_a_pod_that_dies_unheard_still_ends_the_others(team, plane):
    push(team, CHECKPOINTING)
    run = team.podplay("run", "job.py", "-d", "--image", "own", "--restarts", "1").out.strip()

    def second():
        return next((pod for name, pod in plane.kubelet.pods.items() if name.startswith(f"podplay-{run}-1")), None)

    eventually(lambda: second() and (log := second().folder / "job.log").exists() and "up" in log.read_text(), 180)
    second().signal(signal.SIGKILL)
    status = team.podplay("wait", "--json", "--timeout", "120", code=1).json()
    assert status["cause"]["worker"] == 1
    assert "all its pods" in status["restarts"]["given_up"]


def test_slices_keep_to_a_node_pool_each(team, plane, request):
    labels = {
        "gke-tpu-accelerator": "tpu7x",
        "gke-tpu-topology": "2x2x2",
        "placement-policy-name": "tpu7x-16-2x2x2-placement-policy",
    }
    for name in ("a0", "b0", "c0", "a1", "b1", "c1"):
        room = {"pods": "9", "google.com/tpu": "4", "cpu": "99" if name[1] == "0" else "1", "memory": "8Gi"}
        own = {f"cloud.google.com/{key}": value for key, value in {**labels, "gke-nodepool": name[0]}.items()}
        node = {"metadata": {"name": name, "labels": own}, "status": {"capacity": room, "allocatable": room}}
        assert plane.call("POST", "/api/v1/nodes", node)
        # It has no kubelet, so a later test's pod would never start there.
        request.addfinalizer(lambda name=name: plane.call("DELETE", f"/api/v1/nodes/{name}"))
    push(team, "")
    configure(team, machine="tpu", accelerator_type="tpu7x-16", nodes=None)
    for _ in range(2):
        team.podplay("run", "job.py", "-d")

    def placed():
        pods = plane.call("GET", f"/api/v1/namespaces/{team.namespace}/pods")["items"]
        return len(pods) == 4 and all("nodeName" in pod["spec"] for pod in pods) and pods

    pods = eventually(placed)
    assert len({(pod["metadata"]["labels"]["podplay/run"], pod["spec"]["nodeName"][0]) for pod in pods}) == 2
    assert all(len(pod["spec"]["nodeSelector"]) == 3 for pod in pods)


def test_cancel_secrets_and_an_image(team, plane):
    push(team, "import os, sys; print(sys.argv[1], os.environ['KEY'], len(os.environ['KEY']))\n" + CHECKPOINTING)
    run = team.podplay(
        "run", "job.py", "-d", "--image", "own", "--secret", "KEY", "--", "$(HOME)", KEY="hunter2"
    ).out.strip()
    team.podplay("wait", "--timeout", "0", code=124)
    eventually(lambda: team.podplay("logs").out == "[w0-1] $(HOME) ******** 7\n[w0-1] up\n")
    team.podplay("cancel", run, code=3, PODPLAY_USER="grace")
    assert team.podplay("cancel", "--json").json()["state"] == "cancelled"
    assert (team.logs() / "worker-1.log").read_text().endswith("up\nsaved\n")
    assert "ended as cancelled" in team.playbook("wait", code=2).out
    assert [each["run"] for each in team.status("--all")] == [run]

    place = f"namespaces/{team.namespace}"
    for kind in (f"/apis/batch/v1/{place}/jobs", f"/api/v1/{place}/configmaps"):
        listed = json.dumps(plane.call("GET", kind))
        assert run in listed
        assert "hunter2" not in listed
    assert plane.call("GET", f"/api/v1/{place}/secrets")["items"]
    team.shell(BIN / "kubectl", "delete", "job", "-n", team.namespace, f"podplay-{run}")
    eventually(lambda: not plane.call("GET", f"/api/v1/{place}/secrets")["items"])


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"machine": "gpu"}, "Insufficient nvidia.com/gpu"), ({"base_image": MISSING_IMAGE}, "ErrImagePull")],
)
def test_what_keeps_pods_from_starting_is_reported_while_waiting(team, options, reason):
    push(team, "")
    configure(team, **options)
    run = team.background("run", "job.py")
    eventually(lambda: reason in run.output.read_text())
    team.podplay("cancel")
    assert run.wait() == 5


def test_the_cluster_ends_a_job_whose_controller_was_killed_during_the_launch(team, plane, monkeypatch):
    class Killed(BaseException):
        pass

    def die(*_):
        raise Killed

    push(team, "")
    objects = team.podplay("run", "job.py", "--dry-run", "--json").json()["items"]
    monkeypatch.setattr(Cluster, "patch_job", die)
    monkeypatch.setattr(launch, "_UNFINISHED", 1)
    with pytest.raises(Killed):
        launch.create(cluster(team, plane), [launch.KubernetesLaunch({}, objects, {})])
    assert "interrupted" in team.podplay("wait", "--timeout", "60", code=3).err
    assert not plane.call("GET", f"/api/v1/namespaces/{team.namespace}/pods")["items"]
    assert "does not apply" in team.podplay("wait", "--down-after", code=2).err


def test_a_private_repository_needs_its_secret(team, plane):
    class Git(http.server.BaseHTTPRequestHandler):
        def serve(self):
            if self.headers["Authorization"] != "Basic " + base64.b64encode(b"ada:token").decode():
                self.send_response(401)
                self.send_header("WWW-Authenticate", "Basic")
                return self.end_headers()
            path, _, query = self.path.partition("?")
            env = {
                "GIT_PROJECT_ROOT": str(team.folder),
                "GIT_HTTP_EXPORT_ALL": "1",
                "PATH_INFO": path,
                "QUERY_STRING": query,
            }
            env.update(REQUEST_METHOD=self.command, CONTENT_TYPE=self.headers["Content-Type"] or "")
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.wfile.write(
                b"HTTP/1.0 200 OK\r\n" + subprocess.check_output(["git", "http-backend"], env=env, input=body)
            )

        do_GET = do_POST = serve

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Git)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    push(team, "print('private')")
    team.git("remote", "set-url", "origin", f"http://ada:token@127.0.0.1:{server.server_port}/origin.git")
    run = functools.partial(team.podplay, "run", "job.py", "--image", "own")
    assert "git_secret" in run(code=3).err
    secret = {"metadata": {"name": "deploy"}, "stringData": {"username": "ada", "password": "token"}}
    assert plane.call("POST", f"/api/v1/namespaces/{team.namespace}/secrets", secret)
    configure(team, git_secret="deploy")
    assert "private" in run().out
    server.shutdown()


def test_kueue_takes_a_sweep_and_the_store_outlasts_its_jobs(team, plane, monkeypatch, request):
    source = script("""
        print(sys.argv[1], "attempt", attempt := os.environ["PODPLAY_ATTEMPT"], flush=True)
        if sys.argv[1] == "large" and attempt == "1":
            open(f"{os.environ['PODPLAY_CHECKPOINTS']}/{me}", "w")
            time.sleep(600)
        if sys.argv[1] == "large" and me:
            open(os.environ["PODPLAY_OUTPUT"] + "/large", "wb").truncate(20_000_000)
            print(("x" * 999_999 + "\\n") * 11, end="")
        sys.exit(7 if sys.argv[1] == "bad" and me else 0)
    """)
    team.write("trials", "large\nbad\n")
    push(team, source)
    store = with_store(team)
    common = ("job.py", "--image", "own", "--store", store)
    objects = team.podplay("run", *common, "--priority", "high", "--dry-run", "--json").json()["items"]

    def refusal():
        with pytest.raises(PodplayError) as caught:
            launch.create(cluster(team, plane), [launch.KubernetesLaunch({}, objects, {})])
        assert not cluster(team, plane).jobs()
        return str(caught.value)

    assert "has no Kueue" in refusal()
    request.addfinalizer((queue := Kueue(plane, team.namespace)).close)
    eventually(lambda: "has no LocalQueue 'default'" in refusal())
    queue.add("LocalQueue", "default", spec={"clusterQueue": "team"})
    assert "has no WorkloadPriorityClass 'high'" in refusal()
    queue.add("WorkloadPriorityClass", "high", value=100)
    queue.manages = False
    monkeypatch.setattr(kueue, "_FOR_A_WORKLOAD", 0.3)
    assert "not taken" in refusal()
    queue.manages = True

    sweep = team.podplay("run", *common, "--sweep", "trials", "-d").out.strip()
    urgent = team.podplay("run", *common, "--priority", "high", "-d", "--", "urgent").out.strip()
    status = team.status(sweep)
    assert (status["state"], [each["args"] for each in status["trials"]]) == ("queued", [["large"], ["bad"]])
    assert "quota for pods" in status["trials"][0]["waiting_for"]
    assert not cluster(team, plane).pods()

    queue.quota = 2
    waiting = team.background("wait", sweep)
    eventually(lambda: len(list(team.folder.glob(f"store/runs/{sweep}-01/checkpoints/*"))) == 2, 180)
    queue.preempted.add(f"podplay-{sweep}-01")
    eventually(lambda: len(queue.admitted) == 3)
    queue.preempted.clear()
    assert waiting.wait(180) == 1, waiting.output.read_text()
    assert [name.removeprefix("podplay-") for name in queue.admitted] == [urgent, *(f"{sweep}-0{n}" for n in (1, 2, 1))]

    queue.quota = 0
    again = team.podplay("rerun", sweep, "--failed", "-d").out.strip()
    cancelled = team.podplay("cancel", again, "--json").json()
    assert [(each["args"], each["state"]) for each in cancelled["trials"]] == [(["bad"], "cancelled")]
    eventually(lambda: launch.has_failed(cluster(team, plane).jobs(again)[0]))  # which takes it out of the queue
    assert len(queue.admitted) == 4

    team.shell(BIN / "kubectl", "delete", "jobs", "--all", "-n", team.namespace)
    shutil.rmtree(team.repo / "podplay-logs")
    elsewhere = functools.partial(team.podplay, PODPLAY_HOME=str(team.folder / "another-home"))
    listed = {each["run"]: each["state"] for each in elsewhere("runs", "--store", store, "--json").json()}
    assert listed == {urgent: "succeeded", f"{sweep}-01": "succeeded", f"{sweep}-02": "failed"}
    large, bad = elsewhere("status", sweep, "--store", store, "--json").json()["trials"]
    assert (large["attempt"], bad["cause"]["worker"], bad["workers"][1]["exit_code"]) == (2, 1, 7)
    assert elsewhere("logs", urgent, "--store", store).out == "[w0-1] urgent attempt 1\n"
    assert elsewhere("collect", sweep, "--store", store, "--json").json()["missing"] == []
    folder = team.repo / f"podplay-logs/{sweep}-01"
    assert (folder / "attempt-1/worker-1.log").read_text() == "large attempt 1\n"
    assert (folder / "attempt-2/worker-1.log").stat().st_size == len("large attempt 2\n") + 11_000_000
    assert (folder / "attempt-2/worker-1/output/large").stat().st_size == 20_000_000


def test_what_is_refused(team):
    push(team, "")
    assert "has uncommitted changes" in team.run("print(1)", code=2).err
    team.commit()
    assert "Push it" in team.podplay("run", "job.py", code=2).err
    for verb, *args in (
        ["exec", "--", "true"],
        ["up"],
        ["doctor"],
        ["top"],
        ["stacks"],
        ["run", "job.py", "--chips", "0"],
        ["run", "job.py", "--output", "a"],
    ):
        assert "on Kubernetes" in team.podplay(verb, *args, code=2).err
    team.git("push", "-q", "origin", "main")
    assert "pod_patch" in team.podplay("run", "job.py", "--store", str(team.folder), code=2).err
    configure(team, pod_patch={"nodeSelektor": {}})
    assert "nodeSelektor" in team.podplay("run", "job.py", code=3).err
