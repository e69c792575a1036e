"""A notice that its receiver does not take shows in `status`, wherever it was sent from."""

import time

from ansible_collections.podplay.tpu.plugins.module_utils.diagnosis import notices, restarts
from ansible_collections.podplay.tpu.plugins.module_utils.store import delivery
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.run import Run, outline
from ansible_collections.podplay.tpu.plugins.plugin_utils.output import tables
from ansible_collections.podplay.tpu.plugins.plugin_utils.store import undelivered
from ansible_collections.podplay.tpu.plugins.plugin_utils.store.repository import RunRepository

from tests.support.jobs import script
from tests.support.pods import eventually
from tests.support.webhook import Webhook

CRASHES_ONCE = script("""
    if os.environ["PODPLAY_ATTEMPT"] == "1":
        os.kill(os.getpid(), signal.SIGKILL)
""")


def test_status_shows_what_the_workers_could_not_deliver_and_so_does_the_store(user, pod, tmp_path):
    (store := tmp_path / "store").mkdir()
    with Webhook(400, 403, service="google-chat") as hook:
        run = user.start(CRASHES_ONCE, "--restarts", 1, "--notify", hook.url, "--store", store)
        eventually(lambda: len(hook.bodies) == 2 and not any(host.processes() for host in pod.hosts))
    said = user.podplay("status", run).out
    assert "2 notices" in said and "Google Chat answered 403" in said
    assert "hunter2" not in said
    (store / "undelivered").rename(tmp_path / "aside")
    from_workers = user.status(run)["undelivered"]
    assert [each["event"] for each in from_workers] == ["restarted", "ended"]
    (tmp_path / "aside").rename(store / "undelivered")
    (pod[0].root / "runs" / run / "undelivered").rename(tmp_path / "aside")
    assert user.status("--all", "--store", store)[0]["undelivered"] == from_workers


def test_a_sweep_with_no_store_shows_its_notice(user, pod, tmp_path):
    (tmp_path / "trials").write_text("1\n2\n")
    with Webhook(410) as hook:
        user.start("", "--sweep", tmp_path / "trials", "--notify", hook.url)
        eventually(lambda: hook.bodies and not any(host.processes() for host in pod.hosts))
    assert [each["event"] for each in user.status()["undelivered"]] == ["sweep"]
    assert "410 Gone" in user.podplay("status").out


def test_a_pods_notice_shows_with_the_runs_that_were_launched_on_it_before(tmp_path, monkeypatch):
    monkeypatch.setenv("PODPLAY_HOME", str(tmp_path / "home"))
    (tmp_path / "store").mkdir()
    store = RunRepository(lambda: str(tmp_path / "store"), lambda: None)
    objects, subject = store.objects, delivery.pod_subject("lab", "z", "p")
    with Webhook(404, 404) as hook:
        for event, where in (("pod_kept", objects), ("pod_deleted", store.home)):
            delivery.send(hook.url, notices.of_pod(event, "p", "idle", "Said."), subject, where)
    objects.write(f"undelivered/{subject}/damaged.json", b'{"event": "x", "time": NaN, "why": ""}')
    runs = [
        Run({**outline(run, 1, "p", 1, created), "cloud": {"project": "lab", "zone": zone}})
        for run, zone, created in (("before", "z", 1), ("namesake", "y", 1), ("after", "z", time.time() + 60))
    ]
    found = undelivered.added(store, runs, [restarts.status(run.job, {}, {}) for run in runs])
    events = [[each["event"] for each in status.get("undelivered", [])] for status in found]
    assert events == [["pod_kept", "pod_deleted"], [], []]
    assert tables.undelivered(found).splitlines()[-1].split()[:2] == ["pod_deleted", "p"]
