"""Interactive sessions: from a pipe, on a real terminal and in a real notebook, over real sshd and with real JAX."""

import json
import socket
import subprocess
import textwrap

import nbformat
import pexpect
import pytest
from ansible_collections.podplay.tpu.plugins.plugin_utils.output import folding
from jupyter_client.manager import start_new_kernel
from podplay._prompt import statements

from tests.support.jobs import GATED
from tests.support.pods import eventually, free_port
from tests.support.user import User

SHARDED = """
import jax, numpy
everywhere = jax.sharding.NamedSharding(jax.make_mesh((jax.device_count(),), ("i",)), jax.sharding.PartitionSpec("i"))
x = jax.make_array_from_callback((jax.device_count(),), everywhere, lambda index: numpy.full(1, 100.0))
"""
MODEL = "import jax\n\n@jax.jit\ndef scale(x):\n    return x * {0}\n\nKIND, OTHER = (int if {0} == 2 else float), int\n"


@pytest.fixture
def pair(user, pod):
    """A user with a JAX project on two workers."""
    inventory = json.loads(pod.inventory.read_text())
    del inventory["tpu"]["hosts"]["node2"]
    user.inventory = user.write("../pair.json", json.dumps(inventory))
    user.write("requirements.txt", "jax")
    return user


def piped(user, text, *args):
    argv, options = user._argv("shell", args), {"cwd": user.repo, "env": user.env, "timeout": user.patience}
    return subprocess.run(argv, input=textwrap.dedent(text), capture_output=True, text=True, **options)


def terminal(user, verb, *args):
    env = {**user.env, "TERM": "dumb"}
    return pexpect.spawn("podplay", user._argv(verb, args)[1:], cwd=user.repo, env=env, encoding="utf-8", timeout=120)


def enter(screen, *lines, until="pod> "):
    for line in lines:
        screen.sendline(line)
    screen.expect_exact(until)
    return screen.before


def test_a_script_is_split_as_python_would_read_it():
    whole = ["x = 1\n", "@a\n@b\ndef f():\n    y = 1\n\n    return y\n\n", "if x:\n    !ls\nelse:\n    pass\n"]
    whole += ["s = '''\n\n%%not magic\n'''\n", "f(1,\n2)\n", "%%worker 0\na = 1\nb = 2\n", "%sync\n", "last"]
    text = "# a comment\n" + "".join(whole).replace("%sync", "\n%sync")
    assert list(statements(text.splitlines(keepends=True))) == whole


def test_equal_output_is_folded_and_what_is_late_or_odd_is_named():
    now = [0.0]
    folder = folding.Folder(lambda tasks: ",".join(map(str, sorted(tasks))), lambda: now[0])

    def shown(*printed, is_last=False):
        for task, text in printed:
            folder.add(task, {"stream": "stdout", "text": f"{text}\n"})
        return "".join(event["text"] for event in folder.take(2, is_last))

    assert shown((1, "a"), (1, "a")) == ""
    assert shown((0, "a"), (0, "a")) == "a\na\n"
    assert shown((1, "all"), (1, "one"), (0, "all"), (0, "zero"), is_last=True) == "all\n[0] zero\n[1] one\n"
    assert shown((0, "slow")) == ""
    now[0] += folding.WAIT + 1
    assert shown() + shown((1, "slow"), is_last=True) == "[0] slow\n[1] slow\n"


def test_a_pipe_stops_at_an_error_which_names_its_workers_and_fails_the_run(user, pod):
    done = piped(user, "6 * 7\n%%worker 1\nonly = 5\n\nonly\nprint('never')\n")
    assert (done.returncode, done.stdout) == (1, "42\n[worker 1] 5\n"), done.stderr
    assert "On workers 0,2:" in done.stderr and "NameError" in done.stderr
    status = user.status()
    assert status["state"] == "failed" and status["cause"]["worker"] in (0, 2)
    assert ">>> 6 * 7\n42\n" in (user.logs() / "worker-2.log").read_text()


def test_a_session_waits_its_turn_is_its_owner_s_alone_and_ends_when_forgotten(user, pod, base_env, tmp_path):
    user.start(GATED, "--", tmp_path / "gate")
    assert "is busy" in piped(user, "1").stderr
    screen = terminal(user, "shell", "--queue", "--idle-timeout", "8")
    screen.expect(r"queue +3/3 +run ([-\w]+)")
    run, bob = screen.match[1], User(tmp_path / "bob", base_env, pod.inventory, "bob")
    assert "nobody else" in bob.podplay("shell", run, code=3).err
    (tmp_path / "gate").touch()
    screen.expect_exact("pod> ")
    assert user.podplay("wait", run, "--json", code=5).json()["state"] == "cancelled"
    assert "has ended" in enter(screen, "1", until="cancel")
    screen.expect(pexpect.EOF)
    assert screen.wait() == 1


def test_a_day_at_the_prompt(pair, pod, tmp_path):
    pair.write("model.py", MODEL.format(2))
    screen = terminal(pair, "shell")
    screen.expect_exact("pod> ")
    for line in [*SHARDED.strip().splitlines(), "from model import scale; import model; mine = int"]:
        enter(screen, line)
    assert enter(screen, "float(scale(x).sum())").count("400.0") == 1
    pair.write("model.py", MODEL.format(30))
    enter(screen, "%sync")
    assert "(6000.0, float, int, int)" in enter(screen, "float(scale(x).sum()), model.KIND, model.OTHER, mine")

    once = f"import os, time; n = globals().get('n', 0) + 1; print('wait' + 'ing', flush=True); p = '{tmp_path}/gate'"
    enter(
        screen, f"{once}; [time.sleep(0.1) for _ in iter(lambda: os.path.exists(p), True)] and n * 111", until="waiting"
    )
    pod[1].cut()
    (tmp_path / "gate").touch()
    assert "111" in enter(screen) and "[worker" not in enter(screen, "n")  # it has run once, on both

    enter(screen, "print('sleep' + 'ing'); time.sleep(600)", until="sleeping")
    screen.sendintr()
    assert "On workers 0-1:" in enter(screen) and "KeyboardInterrupt" in screen.before

    screen.terminate(force=True)
    done = piped(pair, "n + 1")  # which attaches, and so leaves the session as it is
    assert (done.returncode, done.stdout) == (0, "2\n"), done.stderr
    screen = terminal(pair, "shell")
    screen.expect_exact("pod> ")
    enter(screen, "%%worker 0", "print('al' + 'one'); float(x.sum())", "", until="alone")
    screen.sendintr()
    assert "still running on worker 0" in enter(screen) and "%restart" in screen.before
    assert "still running on worker 0" in enter(screen, "print('not now')")
    enter(screen, "%restart")
    assert "NameError" in enter(screen, "n")
    screen.sendline("exit")
    screen.expect(pexpect.EOF)
    assert screen.wait() == 0 and [each["state"] for each in pair.status("--all")] == ["succeeded", "cancelled"]


def test_a_notebook_runs_on_every_worker_with_plots_and_rich_output(pair):
    pair.podplay("kernel", "install", "--with", "matplotlib")
    cells = [
        f"{SHARDED}float(x.sum())",
        "import matplotlib.pyplot as plt\nplt.plot([1, 2]);",
        "from IPython.display import HTML\nHTML('<b>rich</b>')",
        "%%worker 1\nraise ValueError('only here')",
        "print(jax.process_index())",
    ]
    (pair.repo / "notes").mkdir()
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbformat.write(notebook, pair.repo / "notes/a.ipynb")
    pair.shell("jupyter-execute", "--kernel_name=podplay", "--allow-errors", "--inplace", "notes/a.ipynb")
    total, plot, rich, error, own = (cell.outputs for cell in nbformat.read(pair.repo / "notes/a.ipynb", 4).cells)
    assert [each.data["text/plain"] for each in total if "data" in each] == ["200.0"], total
    assert [sorted(each.data) for each in plot if "data" in each] == [["image/png", "text/plain"]]
    assert [each.data["text/html"] for each in rich] == ["<b>rich</b>"]
    assert [(each.ename, each.traceback[0].splitlines()[0]) for each in error] == [("ValueError", "On worker 1:")]
    assert "".join(each.text for each in own) == "[worker 0] 0\n[worker 1] 1\n"
    assert pair.podplay("wait", "--json").json()["state"] == "succeeded"


def test_the_debugger_runs_an_expression_on_all_and_refuses_one_that_would_wait(pair, pod):
    pair.write("job.py", f"{SHARDED}float(x.sum()); float(x.sum())\nbreakpoint()\nprint('end', float(x.sum()))")
    run = pair.podplay("run", "-d", "job.py").out.strip()
    eventually(lambda: all("paused" in host.record(run)["tasks"][0] for host in pod.hosts[:2]), 120)
    screen = terminal(pair, "debug")
    screen.expect_exact("(Pdb) ")
    assert "`all EXPRESSION`" in enter(screen, "p float(x.sum())", until="(Pdb) ")
    assert "workers 0-1: 200.0" in enter(screen, "all float(x.sum())", until="(Pdb) ")
    assert "worker 0: 0\r\nworker 1: 1" in enter(screen, "all p jax.process_index()", until="(Pdb) ")
    assert "`all EXPRESSION`" in enter(screen, "p float(x.sum())", until="(Pdb) ")
    assert "100." in enter(screen, "p x.addressable_data(0).sum()", until="(Pdb) ")
    screen.sendline("continue")
    pair.podplay("wait")
    assert all("end 200.0" in host.log(run) for host in pod.hosts[:2])


def test_a_port_is_forwarded_and_the_printed_configuration_logs_in(user, pod):
    assert "not a port" in user.podplay("forward", "web", code=2).err
    with socket.create_server(("127.0.0.1", 0)) as server:
        here = free_port()
        forwarding = user.background("forward", "-w", "1", f"{here}:{server.getsockname()[1]}")
        with socket.socket() as client:
            eventually(lambda: not client.connect_ex(("127.0.0.1", here)))
            client.sendall(b"hello")
            with server.accept()[0] as accepted:
                assert accepted.recv(5) == b"hello"
        forwarding.terminate()
        forwarding.wait()
    config = user.write("../config", user.podplay("ssh", "--config").out)
    assert user.shell("ssh", "-F", config, "tpu-2", "echo $HOME").out.strip() == str(pod[2].home)


def test_a_kernel_completes_names_and_is_interrupted(user, monkeypatch):
    user.podplay("kernel", "install")
    monkeypatch.setenv("JUPYTER_PATH", str(user.home / ".local/share/jupyter"))
    manager, client = start_new_kernel(kernel_name="podplay", cwd=user.repo, env=user.env, startup_timeout=120)
    try:
        assert client.execute_interactive("import os.path, time", timeout=120)["content"]["status"] == "ok"
        found = client.complete("x = 1\nos.path.basen", reply=True, timeout=60)["content"]
        assert "x = 1\nos.path.basen"[: found["cursor_start"]] + found["matches"][0] == "x = 1\nos.path.basename"
        assert (
            "final component"
            in client.inspect("os.path.basename", reply=True, timeout=60)["content"]["data"]["text/plain"]
        )

        def interrupt(message):
            if message["content"].get("text", "").endswith("up\n"):
                manager.interrupt_kernel()

        reply = client.execute_interactive("print('up'); time.sleep(600)", output_hook=interrupt, timeout=60)
        assert reply["content"]["ename"] == "KeyboardInterrupt"
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
