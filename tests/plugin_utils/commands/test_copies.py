"""Files on their way from and to workers, when something is already there."""

import io
import os
import shutil
import signal
import tarfile

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.handlers import collect as collecting
from ansible_collections.podplay.tpu.plugins.module_utils.handlers import cp as uploading
from ansible_collections.podplay.tpu.plugins.module_utils.handlers.context import Context
from ansible_collections.podplay.tpu.plugins.module_utils.system.files import WorkerError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.transport.receiver import Receiver

from tests.support.jobs import script

KINDS = ("file", "folder", "link to a file", "link to a folder", "link to nothing")


def make(path, kind, content):
    """A link's target is made beside the test's other folders."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind == "file":
        path.write_text(content)
    elif kind == "folder":
        make(path / "inner", "file", content)
    else:
        target = (
            next(each for each in path.parents if each.name in ("worker", "worker-0")).with_name("outside") / content
        )
        if kind != "link to nothing":
            make(target, kind.split()[-1], content)
        path.symlink_to(target)


def seen(path):
    if path.is_symlink():
        return ("link", os.readlink(path))
    if path.is_dir():
        return {child.name: seen(child) for child in path.iterdir()}
    return path.read_text() if path.exists() else None


@pytest.fixture
def output(tmp_path):
    path = tmp_path / "worker/runs/run/attempt-1/output"
    path.mkdir(parents=True)
    return path


@pytest.fixture
def here(tmp_path):
    return tmp_path / "worker-0"


def collect(here, before=lambda part: None):
    receiver = Receiver(here.parent)

    def emit(part, data=b""):
        before(part)
        receiver.take(0, part, data)

    context = Context({"root": str(here.with_name("worker")), "driver_logs": None}, None, None)
    collecting.send(context, {"run": "run", "attempt": 1, "known": receiver.known(0)}, emit)
    return receiver


@pytest.mark.parametrize(("was", "now"), [(was, now) for was in KINDS for now in KINDS])
def test_a_change_of_kind_is_mirrored_and_the_earlier_copy_kept(output, here, tmp_path, was, now):
    make(output / "model", was, "first")
    collect(here)
    first = seen(output / "model")
    shutil.rmtree(output)
    make(output / "model", now, "the second")
    make(output / "z", "file", "after it")
    outside = seen(tmp_path / "outside")
    assert not collect(here).failures
    assert not collect(here).files
    copy = seen(here / "output")
    aside = [copy.pop(name) for name in list(copy) if name.startswith("model.earlier-")]
    assert copy == seen(output)
    assert aside == ([] if was.split()[0] == now.split()[0] else [first])
    assert seen(tmp_path / "outside") == outside


def test_every_earlier_copy_is_kept_however_fast_they_follow(output, here):
    for number, kind in enumerate(["file", "folder"] * 2):
        shutil.rmtree(output)
        make(output / "model", kind, str(number))
        collect(here)
    assert sorted(path.read_text() for path in here.rglob("*") if path.is_file()) == ["0", "1", "2", "3"]


def test_a_worker_cannot_write_outside_its_folder(here, tmp_path):
    (tmp_path / "outside").mkdir()
    receiver = Receiver(here.parent)
    receiver.take(0, {"kind": "link", "name": "way", "target": str(tmp_path / "outside")}, b"")
    receiver.take(0, {"kind": "folder", "name": "way/in"}, b"")
    for name in ("../outside/in", f"{tmp_path}/outside/in", ""):
        with pytest.raises(PodplayError, match="would land outside"):
            receiver.take(0, {"kind": "folder", "name": name}, b"")
    assert (seen(tmp_path / "outside"), seen(here / "way")) == ({}, {"in": {}})


def test_a_file_that_cannot_be_written_is_reported_and_costs_no_other(here):
    receiver = Receiver(here.parent)
    for name in ("a", "b" * 300, "c"):
        for part in (
            {"kind": "file", "name": name},
            {"kind": "more", "name": name},
            {"kind": "end", "name": name, "mode": 0o644, "mtime": 0},
        ):
            receiver.take(0, part, b"content")
    assert seen(here) == {"a": "content", "c": "content"}
    assert "bbb: File name too long" in receiver.failures[0]


def test_a_file_that_cannot_be_read_is_reported_and_costs_no_other(output, here):
    make(output.with_name("profiles") / "a", "file", "")
    make(output / "z", "file", "after it")

    def spoil(part):
        if part == {"kind": "folder", "name": "profiles"}:
            shutil.rmtree(output.with_name("profiles"))
            output.with_name("profiles").symlink_to("profiles")

    with pytest.raises(WorkerError, match="profiles"):
        collect(here, spoil)
    assert seen(here / "output") == {"z": "after it"}


def test_a_dead_collectors_partial_file_goes_and_a_live_ones_stays(output, here):
    make(output / "big", "file", "content")
    if not (child := os.fork()):
        try:
            collect(here, lambda part: part["kind"] == "end" and os.kill(os.getpid(), signal.SIGKILL))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    assert len(list(here.glob(".podplay-partial*"))) == 1
    overtakers = []
    assert not collect(here, lambda part: part["kind"] == "end" and overtakers.append(collect(here))).failures
    assert [(each.files, each.failures) for each in overtakers] == [(1, {})]
    assert seen(here) == {"output": {"big": "content"}}


def test_a_transfer_that_breaks_off_leaves_nothing(here):
    receiver = Receiver(here.parent)
    receiver.take(0, {"kind": "file", "name": "big"}, b"")
    receiver.take(0, {"kind": "more", "name": "big"}, b"half")
    del receiver
    assert seen(here) == {}


def upload(source, destination):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.add(source, source.name)
    home = source.parent.with_name("worker")
    home.mkdir(exist_ok=True)
    context = Context({"root": "", "home": str(home)}, lambda: [data.getvalue()], None)
    uploading.upload(context, {"destination": destination, "names": [source.name]})


@pytest.mark.parametrize("destination", ["renamed", "deep/er/renamed", "."])
@pytest.mark.parametrize("earlier", [False, True])
def test_hard_links_arrive_with_the_new_content(here, tmp_path, destination, earlier):
    make(here / "data/a", "file", "new")
    os.link(here / "data/a", here / "data/b")
    if earlier:
        for name in "ab":
            make(tmp_path / "worker/data" / name, "file", "old")
    upload(here / "data", destination)
    copy = tmp_path / "worker" / ("data" if destination == "." else destination)
    assert seen(copy) == {"a": "new", "b": "new"}
    assert (copy / "a").samefile(copy / "b")
    if earlier and destination != ".":
        assert seen(tmp_path / "worker/data") == {"a": "old", "b": "old"}


@pytest.mark.parametrize(("was", "now"), [(was, now) for was in KINDS for now in KINDS])
def test_an_upload_replaces_files_and_links_and_goes_through_none(here, tmp_path, was, now):
    home = tmp_path / "worker"
    make(home / "data/model", was, "first")
    make(here / "data/a", "file", "before it")
    make(here / "data/model", now, "the second")
    before, outside = seen(home), seen(tmp_path / "outside")
    if (was == "folder") == (now == "folder"):
        upload(here / "data", "")
        assert seen(home) == seen(here)
    else:
        with pytest.raises(WorkerError, match=r"data/model is a .* Nothing was copied"):
            upload(here / "data", "")
        assert seen(home) == before
    assert seen(tmp_path / "outside") == outside


def test_an_upload_spares_other_names_of_a_file_and_enters_a_link_that_is_named(here, tmp_path):
    home = tmp_path / "worker"
    make(home / "cached", "file", "old")
    os.link(home / "cached", home / "weights")
    make(home / "disk", "link to a folder", "disk")
    os.mkfifo(home / "pipe")
    make(here / "weights", "file", "new")
    upload(here / "weights", "weights")
    upload(here / "weights", "disk")
    assert [seen(path) for path in (home / "cached", home / "weights")] == ["old", "new"]
    assert seen(tmp_path / "outside/disk/weights") == "new"
    with pytest.raises(WorkerError, match="special file"):
        upload(here / "weights", "pipe")


def test_collect_and_cp_through_the_command(user, pod):
    run = user.start(script("open(os.environ['PODPLAY_OUTPUT'] + '/model', 'w').write('first')"))
    pod.until_over(run)
    user.podplay("collect")
    model = pod[1].attempt(run) / "output/model"
    model.unlink()
    make(model, "folder", "second")
    said = user.podplay("collect").err
    (aside,) = user.logs().glob("*/output/model.earlier-*")
    assert aside.name in said
    assert seen(user.logs() / "worker-1/output") == {"model": {"inner": "second"}, aside.name: "first"}

    shutil.rmtree(user.logs() / "worker-2")
    (user.logs() / "worker-2").touch()
    assert user.podplay("collect", "--json", code=1).json()["missing"] == [2]

    user.write("a/d/x", "one")
    user.write("b/d/x", "two")
    assert "become d/x" in user.podplay("cp", "a/d", "b/d", ":", code=2).err
    assert "become d/x" in user.podplay("cp", "-w", "0", f":{user.repo}/?/d", "back", code=1).err
    assert not (user.repo / "back").exists()
