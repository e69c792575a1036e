"""From a repository to a worker's checkout, with real git and no launch."""

import base64
import functools
import http.server
import os
import shutil
import threading
import time

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.workspace import checkout
from ansible_collections.podplay.tpu.plugins.module_utils.workspace.checkout import Slot
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.source import git_filters, origin, snapshot, snapshot_store

ROT13 = "tr a-z n-za-m"


def take(revision=None, where=None, include=(), withheld=()):
    return snapshot.take(where and str(where), revision, list(include), list(withheld))


def contents(taken):
    """What is in the store, with nothing borrowed."""
    store = type(taken.store)(taken.code["project"])
    return {name: store.read(entry) for name, entry in store.entries(taken.code["tree"]).items()}


def deliver(user, taken):
    """Returns the checkout, and where files were moved aside."""
    code, pack = taken.code, user.folder / "pack"
    slot = Slot(str(user.folder / "worker"), code, 0)
    taken.store.pack([code["tree"], code["commit_tree"]], checkout.state(slot.checkout, code)["has"], pack)
    aside = checkout.check_out(slot, code, [pack.read_bytes()], afresh=False)
    return user.folder / slot.checkout, aside and user.folder / aside


def push(user):
    user.git("clone", "-q", "--bare", ".", "../origin.git")
    user.git("remote", "add", "origin", f"file://{user.folder}/origin.git")
    user.git("fetch", "-q")
    return snapshot.Repo.at(user.repo).resolve("HEAD")


def encrypt(user, pattern):
    user.git("config", "filter.crypt.clean", ROT13)
    user.git("config", "filter.crypt.smudge", ROT13)
    user.write(".gitattributes", f"{pattern} filter=crypt\n")


@pytest.fixture
def shared(ada):
    folder = ada.folder / "shared"
    folder.mkdir()
    (folder / "train.csv").write_text("precious")
    yield folder
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"train.csv": "precious"}


def test_a_link_that_becomes_a_folder_and_back(ada, shared):
    (ada.repo / "data").symlink_to(shared)
    ada.commit()
    deliver(ada, take())
    (ada.repo / "data").unlink()
    ada.write("data/train.csv", "sample")
    top, aside = deliver(ada, take())
    assert ((top / "data/train.csv").read_text(), aside) == ("sample", None)
    ada.commit()
    shutil.rmtree(ada.repo / "data")
    (ada.repo / "data").symlink_to(shared)
    assert (deliver(ada, take())[0] / "data").readlink() == shared


@pytest.mark.parametrize("still_ours", [True, False])
def test_a_job_puts_a_link_in_place_of_a_folder(ada, shared, still_ours):
    ada.write("data/train.csv", "sample")
    top, _ = deliver(ada, take())
    shutil.rmtree(top / "data")
    (top / "data").symlink_to(shared)
    os.mkfifo(top / "pipe")
    ada.write("pipe", "now a file")
    if not still_ours:
        shutil.rmtree(ada.repo / "data")
    _, aside = deliver(ada, take())
    assert ((aside if still_ours else top) / "data").readlink() == shared
    assert (aside / "pipe").is_fifo()


def test_links_in_the_checkouts_repository_are_not_written_through(ada, shared):
    ada.write("a", "1")
    top, _ = deliver(ada, take())
    (top / ".git/shallow").unlink()
    (top / ".git/shallow").symlink_to(shared / "train.csv")
    ada.write("a", "2")
    deliver(ada, take())
    shutil.rmtree(top / ".git")
    (top / ".git").symlink_to(shared)
    ada.write("a", "3")
    deliver(ada, take())
    assert (top / "a").read_text() == "3"


def test_converted_files_are_as_seen_and_at_a_commit_as_checked_out(ada):
    encrypt(ada, "*.key")
    ada.git("config", "filter.crypt.smudge", "sh tools/decrypt")
    ada.write("tools/decrypt", ROT13)
    with (ada.repo / ".gitattributes").open("a") as file:
        file.write("*.bat eol=crlf\n*.c ident\n*.u16 working-tree-encoding=UTF-16LE\n")
    given = {'a "\n.key': b"clear", "b.bat": b"x\r\n", "c.c": b"$Id$", "d.u16": "é".encode("utf-16-le")}
    for name, content in given.items():
        (ada.repo / name).write_bytes(content)
    head = ada.commit()
    (ada.repo / "c.c").unlink()
    ada.git("checkout", "c.c")
    given["c.c"] = (ada.repo / "c.c").read_bytes()
    top, _ = deliver(ada, taken := take())
    assert {name: (top / name).read_bytes() for name in given} == given
    assert taken.code["commit"] == head

    (ada.repo / "b.bat").write_bytes(b"x\n")
    assert contents(take())["b.bat"] == b"x\n"
    ada.write(".gitattributes", "")
    assert contents(take(head)).items() >= given.items()
    assert contents(take(where=f"file://{ada.repo}"))["b.bat"] == b"x\r\n"
    ada.git("config", "core.autocrlf", "true")
    ada.git("config", "filter.crypt.smudge", "false")
    ada.git("config", "filter.crypt.required", "true")
    with pytest.raises(PodplayError, match="unlock its filter"):
        take(head)


def test_autocrlf(ada):
    ada.git("config", "core.autocrlf", "true")
    (ada.repo / "a").write_bytes(b"x\r\ny\n")
    ada.commit()
    assert (contents(take()), contents(take("HEAD"))) == ({"a": b"x\r\ny\n"}, {"a": b"x\r\ny\r\n"})


def test_an_unchanged_relaunch_reads_no_converted_file(ada, monkeypatch):
    monkeypatch.setattr(git_filters, "SETTLED", 0)
    encrypt(ada, "*.key")
    os.utime(ada.write("a.key", "clear"), (1, 1))
    ada.commit()
    for revision in (None, "HEAD"):
        first = take(revision)
        with monkeypatch.context() as patch:
            patch.setenv("GIT_TRACE", str(ada.folder / "trace"))
            assert take(revision).code == first.code
    trace = (ada.folder / "trace").read_text()
    assert "ls-tree" in trace
    assert [word for word in ("hash-object", "checkout-index", "update-index", "a-z") if word in trace] == []
    os.utime(ada.write("a.key", "other"), (2, 2))
    assert contents(take())["a.key"] == b"other"


def test_skip_worktree_and_sparse_checkouts(ada):
    encrypt(ada, "*.key")
    for name in ("edited", "deleted", "far/a.key", "near/b"):
        ada.write(name, "old")
    head = ada.commit()
    ada.git("clone", "-q", ".", "../sparse", *(f"--config=filter.crypt.{way}={ROT13}" for way in ("clean", "smudge")))
    ada.git("update-index", "--skip-worktree", "edited", "deleted")
    ada.write("edited", "new")
    (ada.repo / "deleted").unlink()
    seen = contents(take())
    assert (seen["edited"], "deleted" in seen) == (b"new", False)
    ada.git("sparse-checkout", "set", "--sparse-index", "near", cwd=ada.folder / "sparse")
    sparse = take(where=ada.folder / "sparse")
    assert (sparse.code["commit"], contents(sparse)["far/a.key"]) == (head, b"old")


def test_a_partial_clone_that_lacks_files_is_explained(ada):
    ada.write("far/a", "1")
    ada.commit()
    ada.git("config", "uploadpack.allowFilter", "true")
    ada.git("clone", "-q", "--filter=blob:none", "--sparse", f"file://{ada.repo}", "../partial")
    with pytest.raises(PodplayError, match=r"far/a\..*partial clone"):
        take(where=ada.folder / "partial")


def test_pods_are_said_to_get_filtered_files_as_stored(ada, monkeypatch):
    encrypt(ada, "*.bat eol=crlf\n*.key")
    ada.write("a.key", "clear")
    ada.write("b.bat", "x\n")
    ada.commit()
    push(ada)
    warnings = []
    monkeypatch.setattr(origin.report, "warn", warnings.append)
    origin.require_pushed(take("HEAD"))
    assert [warning.partition(": ")[2] for warning in warnings] == ["a.key."]


def test_a_pushed_file_of_secrets_stays_out_of_the_store(ada):
    ada.write("a", "1")
    ada.write("secrets.env", "TOKEN=1")
    ada.commit()
    head, secrets = push(ada), [ada.repo / "secrets.env"]
    taken = take(withheld=secrets)
    assert origin.newest_pushed(taken) == head
    own = type(taken.store)(taken.code["project"])
    assert b"TOKEN" not in own.run("cat-file", "--batch-all-objects", "--batch")
    for asked in (taken, take("HEAD", withheld=secrets)):
        origin.require_pushed(asked)
        assert asked.code["commit"] == head
    ada.write("a", "2")
    with pytest.raises(PodplayError, match="uncommitted changes"):
        origin.require_pushed(take(withheld=secrets))


def test_a_pack_of_a_snapshot_that_was_pruned(ada, monkeypatch):
    ada.write("a", "1")
    ada.commit()
    code, pack, later = take().code, ada.folder / "pack", time.time() + 3600
    project, trees = code["project"], {code["tree"]}
    assert (snapshot_store.old_trees(trees, later), snapshot_store.old_trees(set(), 0)) == ({}, {})
    assert snapshot_store.old_trees(set(), later) == {project: trees}
    assert snapshot_store.size_of(project, trees) > 0
    snapshot_store.drop_trees(project, trees, later)
    snapshot.write_pack(code, frozenset(), pack)  # this process took it, and takes it again
    assert pack.read_bytes().startswith(b"PACK")
    snapshot_store.drop_trees(project, trees, later)
    monkeypatch.setattr(snapshot, "_taken", {})
    snapshot.write_pack(code, frozenset(trees), pack)
    assert pack.read_bytes() == b""
    with pytest.raises(PodplayError, match=f"this controller.*--commit {code['commit'][:12]}"):
        snapshot.write_pack(code, frozenset(), pack)


def test_files_that_became_folders_and_repositories_with_no_commit(ada):
    for name in ("config", "vendored"):
        ada.write(name, "file")
    ada.commit()
    for name in ("config", "vendored"):
        (ada.repo / name).unlink()
    names = ("config/a", "vendored/b", "nested/c")
    for name in names:
        ada.write(name, name)
    for name in ("vendored", "nested", "empty"):
        ada.git("init", "-q", name)
    assert contents(take()) == {name: name.encode() for name in names}


@pytest.mark.parametrize("revision", [None, "HEAD"])
def test_withheld_files_reach_no_object(ada, revision):
    encrypt(ada, "secret.env")
    withheld = [ada.write(name, "hunter") for name in ("secret.env", "keys/plain.env")]
    (ada.repo / "alias").symlink_to("keys")
    ada.commit()
    taken = take(revision, include=["*", "alias/*"], withheld=withheld)
    top, _ = deliver(ada, taken)
    assert sorted(taken.entries) == [".gitattributes", "alias"]
    for place in (taken.store.place, top):
        objects = ada.git("cat-file", "--batch-all-objects", "--batch", cwd=place)
        assert ("filter=crypt" in objects, "hunter" in objects, "uhagre" in objects) == (True, False, False)


@pytest.mark.parametrize("named_before", [True, False])
def test_a_project_keeps_its_name_when_its_origin_comes_or_changes(ada, named_before):
    ada.write("a", "1")
    ada.commit()
    name = take().code["project"]
    if not named_before:  # as format 1 began: a store, and no note of its name
        shutil.rmtree(ada.folder / "state/code/names")
    for verb, url in (("add", "/nowhere/one.git"), ("set-url", "/nowhere/two.git")):
        ada.git("remote", verb, "origin", url)
        assert take().code["project"] == name
    ada.git("clone", "-q", ".", "../clone")
    ada.git("remote", "set-url", "origin", url, cwd=ada.folder / "clone")
    assert take(where=ada.folder / "clone").code["project"] == name

    shutil.rmtree(ada.repo / ".git")
    ada.git("init", "-q")
    ada.git("remote", "add", "origin", "/nowhere/unrelated.git")
    assert take().code["project"].startswith("unrelated-")


@pytest.mark.parametrize(
    ("written", "sent"), [("ada:s3cr%40t", "ada:s3cr@t"), ("s3cr3t", "s3cr3t:"), ("ada", "ada:s3cr-stored")]
)
def test_a_token_in_the_origin_reaches_no_command_line(ada, monkeypatch, written, sent):
    class Guarded(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(sent.encode()).decode()}":
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            return self.end_headers()

    ada.write("a", "1")
    ada.commit()
    ada.git("update-server-info")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Guarded, directory=ada.repo))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    host = f"127.0.0.1:{server.server_port}"
    ada.git("config", "--global", "credential.helper", "store")
    (ada.home / ".git-credentials").write_text(f"http://ada:s3cr-stored@{host}\n")
    ada.git("remote", "add", "origin", url := f"http://{written}@{host}/.git")
    monkeypatch.setenv("GIT_TRACE", str(ada.folder / "trace"))
    try:
        assert contents(take(where=url)) == {"a": b"1"}
        origin.require_pushed(take())
    finally:
        server.shutdown()
    trace = (ada.folder / "trace").read_text()
    assert ("git-remote-http" in trace, "ls-remote" in trace, "s3cr" in trace) == (True, True, False)


@pytest.mark.parametrize("pattern", ["objects/??/*", "objects/pack/*.pack", "objects/pack/*.idx", "**/*"])
@pytest.mark.parametrize("content", [b"", b"garbage" * 200], ids=["empty", "garbage"])
def test_a_damaged_store_heals(ada, pattern, content):
    encrypt(ada, "a")
    ada.commit()
    ada.write("a", "unsaved")
    before = take()
    expected = contents(before)
    damaged = [path for path in before.store.place.glob(pattern) if path.is_file()]
    assert damaged
    for path in damaged:
        path.unlink()
        path.write_bytes(content)
    for name in ("junk", "f" * 40):
        (before.store.place / "kept" / name).touch()
    ada.write("b", "new")
    assert contents(take()) == {**expected, "b": b"new"}


def test_packs_are_merged_on_both_sides(ada, monkeypatch):
    monkeypatch.setattr(checkout, "MOST_PACKS", 2)
    monkeypatch.setattr(f"{snapshot.SnapshotStore.__module__}.MOST_PACKS", 2)
    taken = []
    for number in range(4):
        ada.write("a", str(number))
        taken.append(take())
        top, _ = deliver(ada, taken[-1])
    assert [len(list(place.glob("objects/pack/*.pack"))) for place in (top / ".git", taken[0].store.place)] == [2, 2]
    assert contents(taken[0]) == {"a": b"0"}
    assert ada.git("show", f"{taken[0].code['tree']}:a", cwd=top) == "0"


def test_two_snapshots_are_compared_also_across_projects(ada):
    ada.write("train.py", "lr = 0.3\n")
    ada.commit()
    first = take().code
    ada.git("clone", "-q", ".", "../copy")
    ada.write("train.py", "lr = 0.5\n")
    ada.write("../copy/train.py", "lr = 0.7\n")
    second, foreign = take().code, take(where="../copy").code
    assert foreign["project"] != first["project"]
    assert snapshot_store.diff(first, first) == ""
    assert snapshot_store.diff(first, second).endswith("+++ b/train.py\n@@ -1 +1 @@\n-lr = 0.3\n+lr = 0.5\n")
    assert snapshot_store.diff(second, foreign).endswith("-lr = 0.5\n+lr = 0.7\n")
    snapshot_store.drop_trees(first["project"], {second["tree"]}, time.time() + 1)
    with pytest.raises(PodplayError, match=f"lacks the snapshot {second['commit'][:12]}"):
        snapshot_store.diff(first, second)


def test_git_describes_the_checkout_as_it_does_the_users(ada):
    def described():
        top = deliver(ada, taken := take())[0]
        assert checkout.state(str(top), taken.code)["current"]
        return top, ada.git("describe", "--long", "--dirty", "--always", cwd=top)

    ada.write("a", "0")
    ada.commit()
    top, _ = described()
    ada.git("tag", "-a", "-m", "first", "v2.3.0")
    assert not checkout.state(str(top), take().code)["current"]
    for commits in (0, 1, 2):
        for _ in range(commits):
            ada.commit()
            ada.git("tag", "-f", "latest")
        assert described()[1] == ada.git("describe", "--long")
    assert ada.git("rev-list", "--count", "v2.3.0..HEAD", cwd=top) == "3"
    ada.write("a", "edited")
    assert described()[1] == f"v2.3.0-4-g{take().code['commit'][:7]}"

    checkout.drop_snapshots(str(top), [])
    assert not checkout.state(str(top), take().code)["current"]
    assert described()[1].startswith("v2.3.0-4-")
    ada.git("tag", "-d", "v2.3.0")
    assert described()[1] == take().code["commit"][:7]


def test_a_runs_snapshot_is_taken_again_without_what_is_now_secret(ada):
    ada.commit()
    ada.write("train.py", "edited")
    keys = ada.write("keys.env", "A=1")
    earlier = take().code
    ada.write("train.py", "edited again")
    ada.commit()

    def again(revision="tuned", code=earlier, withheld=()):
        return snapshot.take(None, revision, [], list(withheld), lambda revision: code)

    assert again().code == earlier
    assert contents(again(withheld=[keys])) == {"train.py": b"edited"}
    assert contents(again("main"))["train.py"] == b"edited again"
    with pytest.raises(PodplayError, match="another project"):
        again(code={**earlier, "project": "other"})
    snapshot_store.drop_trees(earlier["project"], {earlier["tree"]}, time.time() + 1)
    with pytest.raises(PodplayError, match="lacks the snapshot"):
        again()


def test_a_merge_of_a_signed_tag_is_described_too(ada):
    first = ada.commit()
    ada.git("tag", "v1")
    side, person = ada.commit(), "ada <ada@example.org> 1 +0000"
    lines = [f"tree {ada.git('write-tree')}", f"parent {first}", f"parent {side}", f"author {person}"]
    lines += [f"committer {person}", f"mergetag object {side}", " type commit", " tag side", f" tagger {person}"]
    merge = ada.write("../merge", "\n".join([*lines, "", "Merge", ""]))
    ada.git("update-ref", "HEAD", ada.git("hash-object", "-t", "commit", "-w", merge))
    assert ada.git("describe", "--tags", cwd=deliver(ada, take())[0]) == ada.git("describe", "--tags")
