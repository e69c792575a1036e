"""exec, ssh, cp, prune and doctor."""

import http.server
import json
import os
import re
import threading
import urllib.request

from tests.plugin_utils.backends.test_preflight import as_tpu
from tests.support.jobs import STUBBORN
from tests.support.pods import eventually, free_port


def test_exec_folds_selects_and_fails(user, pod):
    assert user.podplay("exec", "--", "printf", "%s\\n", "$HOME {{ x }}").out == "[w0-2] $HOME {{ x }}\n"
    result = user.podplay("exec", "-w", "1-2", "--json", "--", "echo $PODPLAY_WORKER; test $PODPLAY_WORKER = 1", code=1)
    assert result.json() == [
        {"worker": 1, "exit_code": 0, "output": "1\n"},
        {"worker": 2, "exit_code": 1, "output": "2\n"},
    ]
    assert "On worker 2: exit code 1" in result.err


def test_a_local_first_worker_does_not_make_the_others_local(user, pod):
    local = {"ansible_connection": "local", "podplay_root": user.folder / "root"}
    mixed = pod.write_inventory("mixed", each=lambda host: local if host is pod[0] else {})
    homes = [each["output"] for each in user.podplay("exec", "-i", mixed, "--json", "--", "echo $HOME").json()]
    assert homes == [f"{home}\n" for home in (user.home, pod[1].home, pod[2].home)]


def test_exec_is_not_repeated_when_its_connection_drops(user, pod):
    count = user.folder / "count"
    command = user.background("exec", "-w", "0", "--", f"echo once >> {count}; sleep 600")
    eventually(count.exists)
    pod[0].cut()
    assert command.wait() == 4
    assert count.read_text() == "once\n"


def test_ssh_with_a_forwarded_port(user, pod):
    assert user.podplay("ssh", "-w", "2", "--", "echo $HOME; exit 7", code=7).out == f"{pod[2].home}\n"
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.handle_request, daemon=True).start()
    port = free_port()
    login = user.background("ssh", "-L", f"{port}:127.0.0.1:{server.server_port}", "--", "echo inside; sleep 600")
    eventually(lambda: "inside" in login.output.read_text())
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}").status == 200
    login.terminate()


def test_cp_there_and_back(user, pod):
    user.write("data/deep/a b.txt", "one").chmod(0o755)
    user.podplay("cp", "data", ":copied/")
    user.podplay("cp", "-w", "1", "data/deep/a b.txt", ":~/copied/renamed")
    user.podplay("cp", ":copied/*", "back")
    files = sorted(
        str(path.relative_to(user.repo / "back")) for path in (user.repo / "back").rglob("*") if path.is_file()
    )
    assert files == sorted([*(f"worker-{n}/data/deep/a b.txt" for n in range(3)), "worker-1/renamed"])
    assert os.access(user.repo / "back/worker-2/data/deep/a b.txt", os.X_OK)
    assert re.search(r"On workers 0,2: .*copied/renamed", user.podplay("cp", ":copied/renamed", "back", code=1).err)
    assert "colon" in user.podplay("cp", "a", "b", code=2).err


def test_prune_shows_first_and_spares_what_is_in_use(user, new_pod):
    pod = new_pod(1)
    user.inventory = pod.inventory
    user.run("open('result', 'w'); print('x' * 5000)")
    assert "Nothing is older" in user.podplay("prune").err
    live = user.start(STUBBORN, "--grace", "0")
    shown = user.podplay("prune", "--older-than", "0", code=3).out
    assert (shown.count("runs/"), "kB" in shown, "envs/" in shown) == (1, True, False)
    user.podplay("prune", "--older-than", "0", "-y")
    assert [path.name for path in pod[0].root.glob("runs/*")] == [live]
    (mark,) = user.home.glob(".local/state/podplay/code/*.git/kept/*")
    assert mark.name == json.loads((pod[0].root / "runs" / live / "attempt-1/job.json").read_text())["code"]["tree"]
    assert list(pod[0].root.glob("projects/*/*/envs/*"))
    user.podplay("cancel")
    user.podplay("prune", "--older-than", "0", "-y")
    assert not list(pod[0].root.glob("projects/*/*/envs/*"))
    assert list(pod[0].root.glob("projects/*/*/tree/result"))


def test_doctor_finds_each_fault_and_gives_its_remedy(user, pod):
    as_tpu(user, pod)
    user.podplay("setup")
    assert {check["state"] for check in user.podplay("doctor", "--json").json()} == {"ok"}

    newest = max(pod[2].root.glob("projects/*/slot-0"), key=os.path.getmtime)
    (newest / "tree/.git/HEAD").write_text("f" * 40)
    next(newest.glob("envs/*/lib/*/site-packages")).joinpath("extra-1.0.dist-info").mkdir()
    for chip in (pod[0].folder / "dev").glob("accel*"):
        chip.unlink()
    hosts = json.loads(user.inventory.read_text())
    hosts["tpu"]["hosts"]["node1"]["ansible_python_interpreter"] = "unshare --net --map-current-user python3"
    hosts["tpu"]["hosts"]["node2"]["ansible_python_interpreter"] = "faketime -f +60s python3"
    user.inventory.write_text(json.dumps(hosts))
    checks = user.podplay("doctor", "--json", "-e", "podplay_min_disk=999999999", code=1).json()
    failed = {check["check"]: check for check in checks if check["state"] == "failed"}
    assert list(failed) == ["ports", "disk", "chips", "clock", "commit", "packages"]
    assert all(check["remedy"] for check in failed.values())
    assert failed["packages"]["detail"] == "On worker 2: has extra-1.0, unlike most."
    pod[1].stop()
    assert "FAILED  SSH          Cannot reach worker 1" in user.podplay("doctor", code=4).out


def test_doctor_runs_a_real_all_reduce_without_the_settings_of_real_runs(examples):
    for_real_runs = ["-e", "podplay_down_after=true podplay_unattended=true"]  # a run here would be refused for either
    examples.podplay("setup")
    assert "3 cpu devices of 3 processes" in examples.podplay("doctor", "--collective", *for_real_runs).out
