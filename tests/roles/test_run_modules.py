"""The modules `run` and `run_info`, and the role `job` on several pods."""

import json

from tests.support.jobs import GATED, script
from tests.support.plays import note, perform, play, role


def run(name, register="result", keywords=(), **options):
    return {"podplay.tpu.run": {"name": name, "script": "job.py", **options}, "register": register, **dict(keywords)}


def test_runs_are_declared_from_localhost(user, pod, tmp_path):
    user.write("job.py", GATED + "print(sys.argv[2:]); sys.exit('bad' in sys.argv)")
    secret = user.write("../secret.yml", "token: a-token-7f3e91c2")
    password = ["--vault-password-file", user.write("../password", "open sesame")]
    user.shell("ansible-vault", "encrypt", secret, *password)
    gate, each = tmp_path / "gate", {"loop": ["good", "bad", "never"]}
    start = run("run-{{ item }}", keywords=each, queue=True, script_args=[gate, "{{ item }}", "{{ token }}"])
    tasks = [
        run("other", keywords={"check_mode": True}),
        note("checked", "result"),
        start,
        note("started", "result.results"),
        start,
        note("again", "result.changed"),
        run("run-never", state="cancelled"),
        note("cancelled", "result"),
        run("run-bad", "waiting", {"async": 300, "poll": 0}, state="finished"),
        {"file": {"path": gate, "state": "touch"}},
        {
            "podplay.tpu.run_info": {"name": "run-good"},
            "register": "info",
            "until": "info.ended",
            "delay": 1,
            "retries": 99,
        },
        note("info", "info"),
        {
            "async_status": {"jid": "{{ waiting.ansible_job_id }}"},
            "register": "result",
            "until": "result.finished",
            "delay": 1,
            "retries": 99,
            "ignore_errors": True,
        },
        note("waited", "result"),
        run("last", state="finished", script_args=[gate]),
        note("last", "result"),
    ]
    played = perform(user, play(*tasks, hosts="localhost", vars_files=[secret]), args=password)
    seen = {
        label: played.notes(label)["localhost"]
        for label in ("checked", "started", "again", "cancelled", "info", "waited", "last")
    }
    assert (seen["checked"]["changed"], seen["checked"]["run"], seen["again"]) == (True, None, False)
    assert [(each["changed"], each["state"]) for each in seen["started"]] == [
        (True, "running"),
        *[(True, "queued")] * 2,
    ]
    assert (seen["cancelled"]["changed"], seen["cancelled"]["state"]) == (True, "cancelled")
    assert (seen["info"]["state"], len(seen["info"]["runs"])) == ("succeeded", 1)
    assert (seen["waited"]["failed"], seen["waited"]["exit_code"], seen["waited"]["state"]) == (True, 1, "failed")
    assert (seen["last"]["changed"], seen["last"]["state"]) == (True, "succeeded")
    assert len(list((pod[0].root / "runs").iterdir())) == 4
    assert "a-token-7f3e91c2" not in (pod[0].attempt(seen["info"]["run"]) / "job.json").read_text()


def test_the_role_job_runs_on_the_pods_of_a_play_side_by_side(user, pod, tmp_path):
    meets = """
        open(f"{sys.argv[1]}-{sys.argv[2]}", "w").close()
        while not all(os.path.exists(f"{sys.argv[1]}-{name}") for name in "ab"):
            time.sleep(0.05)
        sys.exit(sys.argv[2] == "b")
    """
    user.write("job.py", script(meets))
    two = pod.write_inventory("two", lambda host: {"tpu_pod": "b" if host is pod[2] else "a"})
    job = role("job", vars={"podplay_script": "job.py", "podplay_script_args": [tmp_path / "met", "{{ tpu_pod }}"]})
    played = perform(user, play(job, role("job", "status"), note("status")), args=["-i", two], code=2)
    assert played.hosts_that("failed") == ["node2"]
    statuses = [each["status"] for each in played.notes("status").values()]
    assert [(each["pod"], each["state"], len(each["workers"])) for each in statuses] == [("a", "succeeded", 2)] * 2
    assert json.loads(next((pod[2].root / "runs").glob("*/attempt-1/record.json")).read_text())["state"] == "failed"
