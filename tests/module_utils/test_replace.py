"""From an edit to the next step: what `--replace` spares, and what it does not wait for."""

import json
import os
import re
import shlex
import signal

from tests.support.jobs import CHECKPOINTING, script
from tests.support.pods import eventually
from tests.support.which_jax import JAX_REQUIREMENTS

TRAINING = script("""
    import jax, numpy
    events = []
    jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.distributed.initialize()
    total = jax.pmap(lambda x: jax.lax.psum(x, "i"), axis_name="i")(numpy.ones(jax.local_device_count()))
    hit = "/jax/compilation_cache/cache_hits" in events
    if sys.argv[1:] == [str(me)]:
        def save(*_):
            time.sleep(2)
            print("saved", jax.pmap(lambda x: x + 1, devices=jax.local_devices())(numpy.zeros(4))[0])
            os._exit(0)
        signal.signal(signal.SIGTERM, save)
    print(f"up with {int(total[0])} devices, from the cache: {hit}")
    time.sleep(600)
""")


def test_real_jax_is_replaced_without_its_grace_or_a_compilation_but_a_listener_keeps_its_peers(user):
    def records(run):
        return user.status(run, *local)["workers"]

    def logs(run):
        return [path.read_text() for path in sorted(user.home.rglob(f"runs/{run}/attempt-1/worker-*.log"))]

    def start(*args):
        run = user.start(TRAINING + f"# {args}", *local, "--grace", "300", *args)
        eventually(lambda: sum("up with" in log for log in logs(run)) == 2, 180)
        return run

    local = ["--local", "--accelerator-type", "v4-16"]
    user.write("requirements.txt", JAX_REQUIREMENTS)
    try:
        first = start()
        second = start("--replace", "--", "1")
    finally:
        user.podplay("cancel", *local)
    assert all("up with 8 devices, from the cache: False" in log for log in logs(first)), logs(first)
    assert all("up with 8 devices, from the cache: True" in log for log in logs(second)), logs(second)
    assert not any("podplay:" in log or "Warning" in log for log in logs(first) + logs(second))
    assert "saved 1.0" in logs(second)[1]
    codes = [worker["exit_code"] for run in (first, second) for worker in records(run)]
    assert -signal.SIGKILL not in codes and codes[3] == 0

    assert not [item for item in user.podplay("prune", *local, "-y", "--json").json() if item["kind"] == "cache"]
    pruned = user.podplay("prune", *local, "-y", "--json", "--older-than", "0").json()
    assert [item["workers"] for item in pruned if item["kind"] == "cache"] == [[0, 1]]
    assert not list(user.home.rglob("compile-cache/*"))


def test_packages_are_tried_beside_the_run_that_they_replace(user, pod):
    def what_it_uses():
        return {
            path: path.lstat().st_ctime_ns for host in pod.hosts for path in host.root.glob(f"{project}/slot-0/*/**/*")
        }

    user.write("requirements.txt", "tiny==1.0")
    source = "import tiny; print('tiny', tiny.VERSION)\n" + CHECKPOINTING
    first = user.start(source)
    pod.until_all_print(first, "up")
    project = "projects/" + json.loads((pod[0].attempt(first) / "job.json").read_text())["code"]["project"]
    before = what_it_uses()
    user.write("requirements.txt", "tiny==3.0")
    refused = user.run(source + "# edited", "--replace", code=3).err
    assert "be resolved" in refused and f"{first} goes on" in refused
    assert before and what_it_uses() == before
    assert [host.record(first)["state"] for host in pod.hosts] == ["running"] * 3

    user.write("requirements.txt", "tiny==2.0")
    second = user.start(source, "--replace")
    pod.until_all_print(second, "tiny 2.0\nup")
    assert all("saved" in host.log(first) for host in pod.hosts)
    trials = [trial for host in pod.hosts for trial in host.root.glob(f"{project}/trial-0")]
    assert len(trials) == 3
    for trial in trials:
        os.utime(trial, (0, 0))
    assert "tried" not in user.run(source + "# edited", "-d", "--replace").err
    assert [item["kind"] for item in user.podplay("prune", "-y", "--json").json()] == ["trial"]
    assert not any(trial.exists() for trial in trials)

    advice = re.findall(r"`podplay (.*?)`", user.run("", code=3, PODPLAY_USER="grace").err)
    waiting, ending = map(shlex.split, advice)
    user.podplay(*ending, PODPLAY_USER="grace")
    user.podplay(*waiting, code=5, PODPLAY_USER="grace")
