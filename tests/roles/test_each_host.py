"""Each host has its own part in a role, and its own result."""

import json
import sys
import tempfile

from tests.support.jobs import GATED
from tests.support.plays import execute, note, perform, play, role
from tests.support.pods import eventually
from tests.support.user import ROOT

NODES = ["node0", "node1", "node2"]


def numbered(pod, name="numbered", **variables):
    return pod.write_inventory(name, lambda host: {"tpu_worker": pod.hosts.index(host)}, **variables)


def test_when_serial_environment_and_no_log_hold_for_each_host(user, pod):
    user.inventory, order = numbered(pod), user.folder / "order"
    speak = 'echo "$PODPLAY_WORKER $MINE"; echo oops >&2; exit $((PODPLAY_WORKER == 2 ? 7 : 0))'
    played = perform(
        user,
        play(
            execute("echo $PODPLAY_WORKER", when="tpu_worker == 1"),
            note("when"),
            execute(speak, environment={"MINE": "{{ inventory_hostname }}"}, ignore_errors=True),
            note("each"),
            execute("echo hush-$((6 * 7))", no_log=True),
            note("hushed", "podplay_result.stdout"),
            execute(f"echo once >> {order}", run_once=True),
            execute(f"echo real >> {order}", vars={"podplay_dry_run": "{{ tpu_worker != 1 }}"}),
        ),
        play(execute("echo $PODPLAY_WORKER"), note("alone"), hosts="node2"),
        play(execute(f"echo $PODPLAY_WORKER >> {order}"), execute(f"echo then >> {order}"), serial=2),
        play(execute("echo $PODPLAY_WORKER", vars={"podplay_worker": "0,2"}), note("chosen")),
    )
    assert {host: seen.get("stdout") for host, seen in played.notes("when").items()} == {
        "node0": None,
        "node1": "1",
        "node2": None,
    }
    assert {host: (seen["stdout"], seen["stderr"], seen["rc"]) for host, seen in played.notes("each").items()} == {
        "node0": ("0 node0", "oops", 0),
        "node1": ("1 node1", "oops", 0),
        "node2": ("2 node2", "oops", 7),
    }
    assert played.hosts_that("ignored") == ["node2"]
    assert played.notes("hushed") == dict.fromkeys(NODES, "hush-42")
    assert "hush-42" not in played.out
    assert played.notes("alone")["node2"]["stdout"] == "2"
    steps = order.read_text().split()
    assert [*steps[:2], *sorted(steps[2:4]), *steps[4:]] == ["once", "real", "0", "1", "then", "then", "2", "then"]
    assert [host for host, seen in played.notes("chosen").items() if seen["changed"]] == ["node0", "node2"]


def test_set_up_goes_on_without_a_host_that_fails_or_is_unreachable(user, new_pod):
    pod = new_pod(4)
    user.write("job.py", "")
    commit = user.commit()
    user.inventory = numbered(pod)
    site = play(role("uv"), role("checkout"), note("code", "podplay_checkout"))

    checked = perform(user, site, args=["--check", "--diff", "--limit", "node1", "--tags", "podplay_checkout"])
    assert f"+commit: {commit}" in checked.out
    assert "+uv" not in checked.out
    assert checked.hosts_that("changed") == ["node1"]
    assert not any(host.root.exists() for host in pod.hosts)

    perform(user, site, args=["--limit", "node1"])
    assert [host.root.exists() for host in pod.hosts] == [False, True, False, False]

    pod[0].stop()
    pod[3].root.write_text("a file is in the way")
    played = perform(user, site, code=4)
    assert played.hosts_that("unreachable") == ["node0"]
    assert played.hosts_that("failed") == ["node3"]
    assert played.hosts_that("changed") == ["node2"]
    assert "Cannot write" in played.fatal("node3")
    assert {
        host: seen["path"].startswith(str(pod[int(host[-1])].root)) for host, seen in played.notes("code").items()
    } == {
        "node1": True,
        "node2": True,
    }


def test_rescue_and_always_see_a_failed_job_and_a_job_needs_every_worker(user, pod):
    user.write("job.py", "import os, time\nassert os.environ['PODPLAY_WORKER'] != '1', 'mine'\ntime.sleep(60)")
    job = role("job", vars={"podplay_script": "job.py"})
    chores = [role("job", "cancel"), role("job", "collect"), role("workers", "doctor"), note("after")]
    played = perform(
        user,
        play({"block": [job], "rescue": [note("rescued", "ansible_failed_result.msg")], "always": chores}),
        play(
            {
                "block": [{"fail": {}, "when": "inventory_hostname == 'node2'"}, job],
                "rescue": [note("refused", "ansible_failed_result.msg")],
            }
        ),
        play({"block": [job], "always": [role("job", "status"), note("last", "podplay_result.status.state")]}),
        code=2,
    )
    rescued = played.notes("rescued")
    assert "AssertionError: mine" in rescued["node1"]
    assert all("on worker 1" in rescued[host] for host in ("node0", "node2"))
    assert all(seen["checks"] for seen in played.notes("after").values())
    assert sorted(played.notes("after")) == NODES
    assert "lacks worker 2" in played.notes("refused")["node0"]
    assert played.notes("last") == dict.fromkeys(NODES, "failed")
    assert played.hosts_that("failed") == NODES


def test_a_play_cancels_its_own_run_and_no_other_of_its_owners(user, pod, tmp_path):
    other = user.start(GATED, "--", tmp_path / "go")
    given = {"podplay_script": "job.py", "podplay_script_args": [tmp_path / "go"], "podplay_detach": True}
    refused = {"block": [role("job", vars=given)], "rescue": [role("job", "cancel")]}
    queued = role("job", vars={**given, "podplay_queue": True})
    played = perform(user, play(refused, queued, role("job", "cancel"), note("own", "podplay_result.status")))
    assert "started no run" in played.out
    own = played.notes("own")["node0"]
    assert (own["state"], pod[0].record(other)["state"]) == ("cancelled", "running")
    (tmp_path / "go").touch()
    pod.until_over(other)


def test_an_imported_run_lists_every_worker_and_its_failure_spares_other_hosts(user, pod):
    user.write("job.py", "import os, time\nassert os.environ['PODPLAY_WORKER'] != '2', 'mine'\ntime.sleep(60)")
    inventory = json.loads(user.inventory.read_text())
    user.inventory = user.folder / "with-others.json"
    user.inventory.write_text(json.dumps({**inventory, "web": {"hosts": {"web": {"ansible_connection": "local"}}}}))
    imported = {"import_playbook": "podplay.tpu.run", "vars": {"podplay_script": "job.py"}}
    played = perform(user, imported, play(note("later", "1"), hosts="web"), code=2)
    assert played.hosts_that("failed") == NODES
    assert "AssertionError: mine" in played.fatal("node2")
    assert "on worker 2" in played.fatal("node0")
    assert played.notes("later") == {"web": 1}

    partly = perform(user, {**imported, "when": "inventory_hostname != 'node2'"}, code=2)
    assert partly.hosts_that("failed") == ["node0", "node1"]
    assert "lacks worker 2" in partly.fatal("node0")


def test_any_connection_plugin_serves_and_a_play_can_have_several_pods(user):
    user.write("requirements.txt", "tiny")
    user.write("job.py", "import tiny; print('has tiny')")
    homes = {name: user.folder / name for name in ("piped", "filed", "gone")}
    hosts = {name: {"errand_home": str(home), "tpu_pod": name, "tpu_worker": 0} for name, home in homes.items()}
    hosts["filed"]["errand_takes_input"] = False
    shared = {
        "ansible_connection": "errand",
        "ansible_host": "127.0.0.1",
        "ansible_python_interpreter": sys.executable,
        "podplay_platform": "cpu",
    }
    user.inventory = user.folder / "errands.json"
    user.inventory.write_text(json.dumps({"tpu": {"hosts": hosts, "vars": shared}}))
    user.env["ANSIBLE_CONNECTION_PLUGINS"] = str(ROOT / "tests/support/connection_plugins")
    homes["piped"].mkdir()
    homes["filed"].mkdir()

    played = perform(user, play(role("checkout"), role("venv"), note("venv", "podplay_venv.path")), code=4)
    assert played.hosts_that("changed") == ["filed", "piped"]
    assert "there is no such container" in played.fatal("gone")
    for name, path in played.notes("venv").items():
        assert path.startswith(str(homes[name]))
    assert all(list(homes[name].glob(".podplay/projects/**/site-packages/tiny")) for name in ("piped", "filed"))
    assert user.podplay("run", "job.py", "--pod", "piped").out == "[w0] has tiny\n"
    assert "by ssh" in user.podplay("ssh", "--pod", "piped", code=2).err


def test_a_variable_makes_an_aborted_play_cancel_its_run(user, pod):
    tethered = ("-e", "podplay_cancel_on_abort=true")
    run = user.start("import time; print('up', flush=True); time.sleep(300)")
    user.podplay("wait", "--timeout", "1", *tethered, code=124)  # which is no abort
    assert not any((host.attempt(run) / "tether").exists() for host in pod.hosts)

    follower = user.background("wait", *tethered)
    eventually(lambda: all((host.attempt(run) / "tether").exists() for host in pod.hosts))
    follower.kill()
    follower.wait()
    assert [record["state"] for record in pod.until_over(run)] == ["cancelled"] * 3
    assert "aborted" in user.status()["cause"]["summary"]


def test_a_key_that_is_in_no_file_logs_in_through_ansibles_agent(user, new_pod):
    pod = new_pod(1)
    key = (pod.folder / "key").read_text()
    user.inventory = pod.write_inventory("held", ansible_ssh_private_key_file="", ansible_private_key=key)
    env = {"ANSIBLE_SSH_AGENT": "auto", "ANSIBLE_SSH_ARGS": "-o ControlMaster=no"}
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # for the agent's socket
        held = user.podplay("exec", "--", "echo in", ANSIBLE_LOCAL_TEMP=short, **env)
    assert held.out == "[w0] in\n"


def test_hosts_say_by_their_own_variables_which_pod_is_meant(user, pod):
    user.inventory = user.write("site/hosts.json", pod.inventory.read_text())
    for host, (name, number) in zip(NODES, [("a", 0), ("b", 0), ("b", 1)], strict=True):
        user.write(f"site/host_vars/{host}.yml", f"tpu_pod: {name}\ntpu_worker: {number}")
    job = role("job", vars={"podplay_command": "true"})
    refused = {"block": [job], "rescue": [note("refused", "ansible_failed_result.msg")]}
    own = {"podplay_pod": "{{ tpu_pod }}"}
    played = perform(
        user,
        play(job, note("one", "podplay_result.changed is defined"), vars={"podplay_pod": "b"}),
        play(execute("echo $PODPLAY_WORKER_COUNT"), note("own", "podplay_result.stdout"), refused, vars=own),
        play(refused, hosts="node1"),
        play(
            execute("true", ignore_errors=True, vars={"tpu_worker": 0}),
            note("twice", "podplay_result.msg | default(0)"),
        ),
    )
    assert sorted(played.notes("one")) == NODES
    assert played.notes("own") == {"node0": "1", "node1": "2", "node2": "2"}
    assert list(played.notes("refused")) == ["node1"]  # the first job has run on both pods
    assert "lacks worker 1" in played.notes("refused")["node1"]
    assert "tpu_worker 0" in played.notes("twice")["node2"]

    user.write("site/group_vars/tpu.yml", "podplay_pod: b")
    assert user.podplay("exec", "--", "echo $PODPLAY_WORKER_COUNT").out == "[w0-1] 2\n"
