"""Two machines of a team, with one bucket."""

import json
import os
import time

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.autostop import pending_recovery
from ansible_collections.podplay.tpu.plugins.module_utils.gcp import rest
from ansible_collections.podplay.tpu.plugins.module_utils.store import addresses, layout, mirror, run_index
from ansible_collections.podplay.tpu.plugins.module_utils.store.interface import StoreError, read_json, write_json
from ansible_collections.podplay.tpu.plugins.plugin_utils.backends.workers import stored_state
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.google.tokens import UserToken
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.run import Run, outline
from ansible_collections.podplay.tpu.plugins.plugin_utils.output import report
from ansible_collections.podplay.tpu.plugins.plugin_utils.source import snapshot, snapshot_store
from ansible_collections.podplay.tpu.plugins.plugin_utils.store import (
    fetching,
    group_vars,
    history,
    pod_specs,
    snapshots,
)
from ansible_collections.podplay.tpu.plugins.plugin_utils.store.repository import RunRepository, full_id, keep_end

from tests.support.bucket import FakeBucket
from tests.support.pods import eventually
from tests.support.user import User

RUN = "20260101-000000-abcdef"
CODE = {"commit": "c", "project": "p", "tree": "t", "commit_tree": "t"}


def job(run=RUN, attempt=1, **more):
    return {**outline(run, attempt, "pod", 1), "code": CODE, "resolution": None, "store": "gs://lab/team", **more}


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    fake = FakeBucket()
    for name, value in {**fake.vm_env, "PODPLAY_HOME": str(tmp_path / "home")}.items():
        monkeypatch.setenv(name, value)
    yield fake
    fake.close()


@pytest.fixture
def warnings(monkeypatch):
    monkeypatch.setattr(report, "warn", (said := []).append)
    return said


@pytest.fixture
def command(tmp_path, bucket, monkeypatch):
    """The store of one command on somebody's machine."""

    def of(who, address=bucket.address):
        monkeypatch.setenv("PODPLAY_HOME", str(tmp_path / who))
        return RunRepository(lambda: address, UserToken)

    return of


def test_the_team_sees_a_run_and_a_cancel_but_no_path_and_no_run_without_a_store(command, bucket):
    command("ada").save(RUN, {"job": job(), "logs_dir": "/home/ada"})
    command("ada").save("private", {"job": job("private", store=None), "logs_dir": "/home/ada"})
    assert (command("bob").runs(), command("bob").load(RUN)) == ([RUN], {"job": job()})
    command("bob").save(RUN, {"job": job(attempt=2), "status": None})
    command("ada", address=None).save(RUN, {"job": job(), "cancelled": True})
    assert command("eve").load(RUN) == {"job": job(attempt=2), "cancelled": True}
    assert command("ada", address=None).load(RUN)["job"]["attempt"] == 2


def test_a_second_listing_fetches_only_what_has_changed(command, bucket):
    for number in range(40):
        write_json(addresses.open_store(bucket.address), layout.entry(f"r{number:02}"), {"job": job(f"r{number:02}")})
    for fetches in (40, 1):
        bucket.requests.clear()
        store = command("bob")
        assert [store.load(run)["job"]["run"] for run in store.runs()] == [f"r{n:02}" for n in range(39, -1, -1)]
        assert len([name for _, name, _ in bucket.requests if name]) == fetches
        command("ada").save("r07", {"cancelled": True})


def test_a_store_that_is_down_warns_once_and_is_caught_up_with(command, bucket, warnings, monkeypatch):
    monkeypatch.setattr(rest.time, "sleep", lambda _: None)
    bucket.down, ada = True, command("ada")
    ada.save(RUN, {"job": job()})
    ada.save(RUN, {"cancelled": True})
    assert ada.runs() == [RUN] and ada.load(RUN)["cancelled"] and len(warnings) == 1
    bucket.down, ada = False, command("ada")
    assert ada.runs() == [RUN] and not command("bob").load(RUN)
    ada.flush_outbox()
    assert command("bob").load(RUN) == {"job": job(), "cancelled": True} and not ada.home.list("unsent/")


def test_a_folder_that_never_answers_is_given_up_on(command, tmp_path, warnings, monkeypatch):
    monkeypatch.setattr(f"{history.__package__}.remote.TIMEOUT", 0.05)
    (tmp_path / "mount/runs").mkdir(parents=True)
    os.mkfifo(stuck := tmp_path / "mount" / layout.entry(RUN))
    ada = command("ada", str(tmp_path / "mount"))
    ada.save(RUN, {"job": job()})
    os.close(os.open(stuck, os.O_WRONLY))
    assert ada.load(RUN)["job"] == job() and "Check its mount" in warnings[0] and RUN in ada.home.list("unsent/")


def test_a_sweep_is_named_as_a_run_is_and_its_trials_are_live_while_their_workers_say_so(command, bucket):
    objects, names = addresses.open_store(bucket.address), [f"{RUN}-0{number}" for number in (1, 2, 3)]
    trial = {"sweep": RUN, "number": 1, "count": 3, "shares": True}
    command("ada").save_all({name: {"job": job(name, trial=trial)} for name in names})
    bob, now = command("bob"), time.time()
    assert [full_id(bob, word) for word in (RUN, "abcdef", names[0])] == [names[2], names[2], names[0]]
    for name, worker, record in (
        (names[0], 0, {"state": "running", "sent": now - 3600}),
        (names[1], 0, {"state": "succeeded", "given_to": 1, "sent": now}),
        (names[1], 1, {"state": "running", "sent": now}),
        (names[2], 0, {"state": "queued", "sent": now}),
    ):
        write_json(objects, f"{layout.records(name, 1)}{worker}.json", record)
    listed = history.with_live_states(bob, list(history.everything(bob)))
    assert [each.status["state"] for each in listed] == ["queued", "running", "unknown"]


def test_a_colleague_with_no_way_to_the_workers_does_not_make_a_live_run_lost(command, bucket):
    objects, launched = addresses.open_store(bucket.address), job(pod="practice")
    command("ada").save(RUN, {"job": launched})
    for age, state, listed in ((0, "unreachable", "running"), (3600, "lost", "lost")):
        record = {"state": "running", "stop": None, "tasks": [], "sent": time.time() - age}
        write_json(objects, f"{layout.records(RUN, 1)}0.json", record)
        run = stored_state.with_ended_records(Run(launched), bob := command("bob"))
        assert run.status()["workers"][0]["state"] == state
        keep_end(bob, run, run.status())
        ada = command("ada")
        assert [each.status["state"] for each in history.with_live_states(ada, list(history.everything(ada)))] == [
            listed
        ]


def test_an_end_that_every_worker_has_sent_stands_whatever_became_of_the_pod(command, bucket):
    objects, record = (
        addresses.open_store(bucket.address),
        {"worker": 0, "state": "succeeded", "stop": None, "tasks": []},
    )
    run_index.note_attempt(objects, job())
    objects.write(f"{layout.whole(RUN, 1)}0", b"")
    for noticed in (True, False):
        write_json(objects, f"{layout.records(RUN, 1)}0.json", {**record, "noticed": noticed})
        run_index.note_end(objects, job())
        run = stored_state.with_ended_records(Run(job(), {}, {0: "gone"}), command("bob"))
        assert run.status()["state"] == "succeeded" and bool(run.settled) != noticed  # or the cloud is asked
        assert ("seen" in run_index.read(objects, RUN)) != noticed


def test_what_a_list_saw_of_a_warned_trainer_does_not_keep_the_cloud_from_being_asked(command, bucket):
    objects, record = (
        addresses.open_store(bucket.address),
        {"worker": 0, "state": "succeeded", "stop": None, "tasks": []},
    )
    (ada := command("ada")).save(RUN, {"job": job()})
    history.note_ends(ada, [Run(job(), {0: record}).status()])
    objects.write(f"{layout.whole(RUN, 1)}0", b"")
    write_json(objects, f"{layout.records(RUN, 1)}0.json", {**record, "noticed": True})
    run = stored_state.with_ended_records(Run(job(), {}, {0: "gone"}), command("bob"))
    assert "seen" in run_index.read(objects, RUN) and run.stored and not run.settled


@pytest.mark.parametrize(
    "wrong",
    [
        {"run": "../../out"},
        {"attempt": "1/../.."},
        {"code": {**CODE, "project": "../out"}},
        {"resolution": "../x"},
        {"code": 5},
        {"owner": None},
        {"entry": {"name": "a.py", "args": "text"}},
        {"cloud": {"project": "p", "zone": "../z", "nodes": {}, "options": {}}},
    ],
)
def test_an_entry_whose_names_lead_elsewhere_is_left_out(command, bucket, warnings, wrong):
    write_json(addresses.open_store(bucket.address), layout.entry(RUN), {"job": {**job(), **wrong}, "logs_dir": "/out"})
    assert command("bob").load(RUN) == {} and "is damaged" in warnings[0]


@pytest.mark.parametrize("wrong", [{"workers": 3}, {"run": "another"}, {"cause": "text"}, {"created": "today"}])
def test_an_entry_with_a_damaged_end_is_left_out_and_workers_read_the_rest(command, bucket, warnings, wrong):
    objects, end = addresses.open_store(bucket.address), {**Run(job()).status(), **wrong}
    write_json(objects, layout.entry(RUN), {"job": job(), "seen": end, "cancelled": True})
    assert list(history.everything(command("bob"))) == [] and "is damaged" in warnings[0]
    assert run_index.read(objects, RUN) == {"job": job(), "cancelled": True}


def test_a_record_of_a_newer_podplay_is_neither_misread_nor_overwritten(command, bucket, warnings):
    ada, newer = command("ada"), {"format": 2, "job": job(), "cancelled": True}
    write_json(ada.objects, layout.entry(RUN), newer)
    write_json(ada.home, layout.own_record(RUN), newer)
    assert ada.load(RUN) == {} and "newer podplay" in warnings[0]
    with pytest.raises(PodplayError, match="newer podplay"):
        ada.save(RUN, {"cancelled": False})
    assert read_json(ada.home, layout.own_record(RUN)) == newer


def test_an_entry_does_not_choose_where_credentials_go(command, bucket):
    cloud = {"project": "p", "zone": "z", "nodes": {}, "options": {"api_endpoint": "https://example.org"}}
    write_json(addresses.open_store(bucket.address), layout.entry(RUN), {"job": job(cloud=cloud)})
    assert command("bob").load(RUN)["job"]["cloud"]["options"]["api_endpoint"] is None


def test_no_name_of_a_file_or_a_log_leads_outside_the_folder(bucket, tmp_path):
    (logs := tmp_path / "deep/logs").mkdir(parents=True)
    (out := tmp_path / "out").mkdir()
    objects, file = addresses.open_store(bucket.address), {"object": "x", "size": 1, "mtime": 0, "mode": 0o4755}
    objects.write(layout.files(RUN, 1, 0) + "x", b"x")
    items = {"../../../out/a": file, f"{out}/b": file, "link": {"target": str(out)}, "link/c": file, "d": {"size": 1}}
    write_json(objects, layout.manifest(RUN, 1, 0), {"items": items})
    bucket.objects[f"team/{layout.logs(RUN, 1)}../../out/worker-0.log/000000"] = b"x", 1
    assert "3 of its files" in fetching.files(objects, job(), 0, logs)[1]
    assert not list(out.iterdir()) and not fetching.logs(objects, job())
    assert (logs / "worker-0/link/c").stat().st_mode & 0o7777 == 0o755


def test_a_file_that_cannot_be_written_here_is_not_blamed_on_the_store(bucket, tmp_path):
    objects, file = addresses.open_store(bucket.address), {"object": "x", "size": 1, "mtime": 0, "mode": 0o644}
    objects.write(layout.files(RUN, 1, 0) + "x", b"x")
    write_json(objects, layout.manifest(RUN, 1, 0), {"items": {"a": file, "b" * 300: file, "c": file}})
    is_new, why = fetching.files(objects, job(), 0, tmp_path)
    assert is_new and "cannot write" in why
    assert sorted(path.name for path in (tmp_path / "worker-0").iterdir()) == ["a", "c"]


@pytest.mark.parametrize("damaged", [{"whole": True}, {"items": {"a": {"size": "1", "object": 5}, "b": 7}}])
def test_a_damaged_manifest_is_written_anew(bucket, tmp_path, damaged):
    objects = addresses.open_store(bucket.address)
    write_json(objects, layout.manifest(RUN, 1, 0), damaged)
    (tmp_path / "a").write_text("content")
    uploads = mirror.Mirror(objects, RUN, 1, 0, mirror.Lanes())
    eventually(lambda: uploads.update({"a": str(tmp_path / "a")}, final=True))
    assert fetching.files(objects, job(), 0, tmp_path) == (True, None)
    assert (tmp_path / "worker-0/a").read_text() == "content"


def test_the_last_lines_of_a_log_may_span_its_segments(bucket):
    objects = addresses.open_store(bucket.address)
    for number, data in enumerate([b"a\nb\nc", b"c\nd\n"]):
        objects.write(f"{layout.logs(RUN, 1)}worker-0.log/{number:06}", data)
    (log,) = fetching.logs(objects, job())
    assert [log.last_lines(count) for count in (0, 1, 2, 9)] == [b"", b"d\n", b"cc\nd\n", b"a\nb\ncc\nd\n"]


def test_code_goes_once_an_edit_adds_little_and_another_machine_gets_it_whole(bucket, tmp_path, monkeypatch):
    ada, objects = User(tmp_path / "ada", {}), addresses.open_store(bucket.address)
    monkeypatch.setenv("HOME", str(ada.home))
    (ada.repo / "data").write_bytes(os.urandom(50_000))
    ada.commit()
    first = snapshot.take(str(ada.repo), None, [], []).code
    ada.write("train.py", "new\n")
    second = snapshot.take(str(ada.repo), None, [], []).code
    sent = [snapshots.put(objects, code) for code in (first, first, second)]
    assert sent[0] > 50_000 and sent[1] == 0 and 0 < sent[2] < 1000

    monkeypatch.setenv("PODPLAY_HOME", str(tmp_path / "bob"))
    name = next(name for name in bucket.objects if "/edits/" in name)
    sound, bucket.objects[name] = bucket.objects[name], (b"PACK" + bytes(50), 1)
    with pytest.raises(StoreError, match="no intact copy"):
        snapshots.fetch_if_lacking(objects, second)
    bucket.objects[name] = sound
    for code in (second, first):
        snapshots.fetch_if_lacking(objects, code)
    assert "+new" in snapshot_store.diff(first, second)


@pytest.mark.parametrize("api", ["tpu", "compute"])
def test_a_blueprint_goes_without_what_may_be_secret_and_not_after_down(bucket, tmp_path, warnings, api):
    given = {
        "startup-script": "login hunter2  # before podplay-startup-script",
        "wandb": "hunter2",
        "podplay-token": "hunter2",
        "podplay-idle-then": "hunter2",
        "enable-oslogin": "1",
    }
    items = [{"key": key, "value": value} for key, value in given.items()]
    node = {"node": {"metadata": given}, "tier": "spot", "slices": 1, "queued": False}
    vm = {"machineType": "m", "disks": [], "networkInterfaces": [], "metadata": {"items": items}}
    design = node if api == "tpu" else {"properties": vm, "size": 1}
    objects, pod = addresses.open_store(bucket.address), {"project": "p", "zone": "z", "name": "n", "api": api}
    (path := tmp_path / f"home/pods/p.z.n{'.compute' * (api == 'compute')}.json").parent.mkdir(parents=True)
    path.write_text(json.dumps(design))
    pod_specs.put(objects, pod)
    path.unlink()
    pod_specs.adopt(objects, pod)
    assert "hunter2" not in path.read_text() and "enable-oslogin" in path.read_text()
    assert "podplay-idle-then, podplay-token, startup-script, wandb" in warnings[0]
    pending_recovery.note_deletion(objects, pending_recovery.PodName("p", "z", "n"), api)
    pod_specs.adopt(objects, pod)
    assert not path.exists()
    write_json(objects, f"pods/{path.name}", {**design, "slices": "1", "size": "1"})
    with pytest.raises(StoreError, match="is damaged"):
        pod_specs.adopt(objects, pod)


def test_group_vars_are_read_past_vaults_and_a_template_is_not_taken_for_a_folder(tmp_path, monkeypatch, warnings):
    monkeypatch.chdir(tmp_path)
    assert group_vars.address() is None
    (tmp_path / "group_vars/all").mkdir(parents=True)
    (tmp_path / "group_vars/all/main.yml").write_text("token: !vault |\n  x\npodplay_store: gs://lab/all\n")
    (tmp_path / "group_vars/all/vault.yml").write_text("$ANSIBLE_VAULT;1.1;AES256\n6162\n")
    assert group_vars.address() == "gs://lab/all"
    (tmp_path / "group_vars/tpu.yml").write_text("podplay_store: 'gs://{{ lab }}'\n")
    assert group_vars.address() is None and "Give --store" in warnings[0]
