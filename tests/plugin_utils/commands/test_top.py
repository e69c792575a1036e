import json
import re
import termios

import pexpect

from tests.support.jobs import GATED
from tests.support.libtpu_metrics import DUTY, TOTAL, USED, serving
from tests.support.pods import eventually


def series(path):
    """By the grammar of Prometheus's text format, and without the timestamps that node_exporter refuses."""
    found, typed = {}, None
    for line in path.read_text().splitlines(keepends=True):
        if comment := re.fullmatch(r"# (?:HELP \w+ [^\\\n]+|TYPE (\w+) gauge)\n", line):
            typed = comment[1]
            continue
        name, labels, value = re.fullmatch(r'(\w+)\{((?:\w+="(?:[^"\\\n]|\\[\\"n])*",?)*)\} (\S+)\n', line).groups()
        assert name == typed and (name, labels) not in found
        found[name, labels] = float(value)
    return found


def test_a_run_is_watched_once_live_and_by_node_exporter(user, pod, tmp_path):
    gate, folders = tmp_path / "gate", [host.home / "textfiles" for host in pod.hosts]
    for folder in folders[:2]:
        folder.mkdir(exist_ok=True)
    run = user.start(GATED, "-e", "podplay_textfile_dir=~/textfiles", "--", gate)
    pod.until_all_print(run, "up")

    file = eventually(lambda: next(folders[1].glob("*.prom"), None))
    assert file.stat().st_mode & 0o777 == 0o644
    names = {name for name, labels in series(file) if labels.startswith(f'run="{run}",attempt="1",worker="1"')}
    assert names - {"podplay_output_age_seconds"} == {"podplay_run_info", "podplay_sample_timestamp_seconds"}
    eventually((pod[2].attempt(run) / "metrics-problem").exists)

    with serving({USED: {0: 1}, TOTAL: {0: 4}, DUTY: {0: 80.0}}) as port:
        for host, platform in zip(pod.hosts, ("tpu", "cpu"), strict=False):
            job = json.loads((host.attempt(run) / "job.json").read_text())
            job.update(platform=platform, env={"TPU_RUNTIME_METRICS_PORTS": f"x,99999,{port}"})
            (host.attempt(run) / "job.json").write_text(json.dumps(job))
        sample = user.podplay("top", "--json").json()
    with_chips, without, _ = sample["workers"]
    assert with_chips["chip_memory"] == [{"device": 0, "used": 1, "total": 4}]
    assert with_chips["duty_cycle"] == [{"device": 0, "percent": 80}]
    assert [without[key] for key in ("state", "steps", "chip_memory", "duty_cycle")] == ["running", None, [], []]
    assert 0 <= without["cpu_percent"] <= 100 and 0 < without["memory_used"] < without["memory_total"]
    assert without["output_age"] >= 0 and "On worker 2: The metrics" in sample["notes"][0]
    (pod[0].attempt(run) / "job.json").write_text(json.dumps(job))

    argv = ["top", "-i", str(pod.inventory)]
    with pexpect.spawn("podplay", argv, cwd=user.repo, env={**user.env, "TERM": "xterm"}, timeout=120) as terminal:
        terminal.expect(r"\x1b\[\?1049h")
        terminal.expect(r"1 +running +- +- +\d+ s +\d+%")
        pod[1].stop()
        terminal.expect(r"unreachable!")
        pod[1].start()
        terminal.expect(r"1 +running +- +- +\d+ s +\d+%")
        terminal.send("q")
        terminal.expect(r"\x1b\[\?1049l")
        terminal.expect(pexpect.EOF)
        assert b"WORKER" in terminal.before and termios.tcgetattr(terminal.child_fd)[3] & termios.ECHO
        assert terminal.wait() == 0

    (written,) = folders[0].glob("*.prom")
    gate.touch()
    assert all("advance" in record for record in pod.until_over(run))
    assert [len(list(folder.glob("*.prom"))) for folder in folders[:2]] == [0, 0]
    written.touch()  # as a loss of power would leave it

    ended = user.podplay("wait", "--json")
    status = ended.json()
    assert status["state"] == "succeeded" and "Check podplay_textfile_dir" in ended.err
    assert status["progress"]["steps"] is None and status["progress"]["last_output"] > status["created"]
    assert {name for name, seconds in status["time"]["shares"].items() if seconds} == {"setup", "unknown"}
    assert json.loads((user.logs() / "status.json").read_text())["time"] == status["time"]
    assert "advance" in json.loads((user.logs() / "worker-1/record.json").read_text())
    assert re.search(r"(?m)^2 +succeeded +- +- +\d+ \w+ +- +- +- +-$", user.podplay("top").out)

    user.run("print(1)", "-e", "podplay_textfile_dir=~/textfiles")
    eventually(lambda: not any(folders[0].iterdir()))
