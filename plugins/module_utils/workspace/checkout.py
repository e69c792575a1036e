"""A project's one stable checkout on a worker.

The files are those of the snapshot, in which submodules and LFS files are ordinary files. They are tracked in an index
of our own, so that HEAD and git's index can show the pinned commit to a job that asks git.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, cast

from ..system import files, git_objects, subprocesses
from ..system.files import WorkerError
from ..system.git_objects import MOST_PACKS
from . import trees

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypedDict

    from ..protocol.answers import CheckoutState
    from ..protocol.job import Code, Packages, Tag

    class Marker(TypedDict, total=False):
        tree: str  # the one that is checked out; absent while the files are being changed
        trees: list[str]  # that, and its commit's own
        recent: list[str]
        tag: Tag | None  # the one that git shows


REFS = ".git/refs/podplay"  # one for each snapshot
_OFFERED = 32  # how many recent snapshots a worker offers as a base for the next


# The folder of a project on a worker. Runs that share a host's chips each have a slot of their own.


class Slot:
    def __init__(self, root: str, code: Code, number: int, spare: bool = False) -> None:
        """Locates a slot. Nothing runs in a `spare` slot: code and packages are tried there while a run has the real one."""
        self.root = root
        self.folder = os.path.join(root, "projects", code["project"], f"{'trial' if spare else 'slot'}-{number}")
        self.checkout = os.path.join(self.folder, "tree")

    def environment(self, packages: Packages) -> str:
        return os.path.join(self.folder, "envs", packages["name"])


# The files that building a project's packages has put in its checkout, such as compiled extension modules.
#
# Each environment records its own with their sizes and times. A file that no longer matches its record is a job's.

_BUILT = "built.json"


def is_binary(name: str) -> bool:
    return name.endswith((".so", ".dylib"))


def record_built(top: str, env: str, names: Iterable[str]) -> None:
    found = {name: trees.signature(os.path.join(top, name)) for name in names}
    files.write_json(os.path.join(env, _BUILT), {name: each for name, each in found.items() if each})


def unchanged_built(top: str, env: str) -> set[str]:
    """Returns the files in the checkout `top` that are as this environment's build left them."""
    recorded = files.read_json(os.path.join(env, _BUILT)) or {}
    return {name for name, each in recorded.items() if trees.signature(os.path.join(top, name)) == each}


def all_built(top: str) -> set[str]:
    envs = os.path.join(os.path.dirname(top), "envs")
    return {name for env in files.names_in(envs) for name in unchanged_built(top, os.path.join(envs, env))}


def has_its_binaries(top: str, env: str) -> bool:
    """Returns False once a job, or another environment's build, has replaced or removed a binary of this environment."""
    recorded = files.read_json(os.path.join(env, _BUILT)) or {}
    return all(trees.signature(os.path.join(top, name)) == each for name, each in recorded.items() if is_binary(name))


# Makes `git describe` say in a checkout what it says in the user's, although the history was not sent.
#
# Empty commits stand in for those since the tag. Git can pack no such history, so it is taken away before any change.

_PERSON = "podplay <podplay@localhost> 0 +0000"
_ASIDE = "shallow.aside"


def show_tag(git: Callable[..., str], git_dir: str, head: str, tag: Tag) -> None:
    """Creates the tag and the commits that stand in for its history. `git` takes arguments, and `data` for its input."""
    ref, message = f"refs/tags/{tag['name']}", "In place of a commit that was not sent"

    def commit(mark: int) -> str:
        return f"commit {ref}\nmark :{mark}\ncommitter {_PERSON}\ndata {len(message)}\n{message}\n"

    stream = "".join(map(commit, range(1, tag["distance"] + 1)))
    stream += f"get-mark :{tag['distance']}\n" if stream else ""
    stream += f"tag {tag['name']}\nfrom {':1' if stream else head}\ntagger {_PERSON}\ndata 0\n"
    parent = git("fast-import", "--quiet", "--force", data=os.fsencode(stream)).strip()
    if parent:
        os.replace(os.path.join(git_dir, "shallow"), os.path.join(git_dir, _ASIDE))
        # `git replace --graft` would refuse the merge of a signed tag.
        tree, rest = git("cat-file", "commit", head).split("\n", 1)
        grafted = f"{tree}\nparent {parent}\n" + re.sub(r"\A(parent .*\n)*", "", rest)
        stored = git("hash-object", "-t", "commit", "-w", "--literally", "--stdin", data=os.fsencode(grafted))
        git("update-ref", f"refs/replace/{head}", stored.strip())


def _hide_tag(git_dir: str) -> None:
    import shutil

    if os.path.exists(os.path.join(git_dir, _ASIDE)):
        os.replace(os.path.join(git_dir, _ASIDE), os.path.join(git_dir, "shallow"))
    for name in ("replace", "tags"):
        shutil.rmtree(os.path.join(git_dir, "refs", name), ignore_errors=True)


def git(top: str, *args: str, own_index: bool = True, data: bytes = b"") -> str:
    env = {key: value for key, value in os.environ.items() if key not in ("GIT_INDEX_FILE", "GIT_WORK_TREE")}
    env.update(GIT_DIR=os.path.join(top, ".git"), GIT_TERMINAL_PROMPT="0")
    if own_index:
        env["GIT_INDEX_FILE"] = os.path.join(top, ".git", "podplay-index")
    settings = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "gc.auto=0"]
    return subprocesses.run(["git", *settings, *args], cwd=top, env=env, data=data)


def record(top: str) -> Marker:
    return cast("Marker", files.read_json(os.path.join(top, ".git", "podplay.json")) or {})


def save(top: str, state: Marker) -> None:
    files.write_json(os.path.join(top, ".git", "podplay.json"), state)


def behind_link(top: str, name: str) -> bool:
    """Returns whether the path from `top` to `name` passes through a symbolic link."""
    return any(os.path.islink(os.path.join(top, name[:at])) for at, c in enumerate(name) if c == "/")


def holds(top: str, code: Code) -> bool:
    head = files.read_text(os.path.join(top, ".git", "HEAD")).strip()
    marker = record(top)
    return (marker.get("tree"), head, marker.get("tag")) == (code["tree"], code["commit"], code.get("tag"))


def state(top: str, code: Code) -> CheckoutState:
    if holds(top, code):
        try:
            edited = git(top, "diff-files", "--name-only", "-z").split("\0")[:-1]
            if not edited or _built_binaries(top).issuperset(edited):
                return {"current": True, "path": top, "commit": code["commit"], "has": []}
        except WorkerError:
            pass
    bases = record(top).get("recent", [])
    kept = [code["tree"], code["commit_tree"]]
    bases += [name for name in kept if os.path.exists(os.path.join(top, REFS, name))]
    head = files.read_text(os.path.join(top, ".git", "HEAD")).strip()
    return {"current": False, "path": top, "commit": head or None, "has": sorted(set(bases))}


def _unlink_links(path: str) -> None:
    """Removes the symbolic links in the repository. We make none there, and git would write through them."""
    if os.path.islink(path):
        os.unlink(path)
    for folder, folders, names in os.walk(path):
        for link in filter(os.path.islink, (os.path.join(folder, name) for name in folders + names)):
            os.unlink(link)


def prepare(top: str) -> None:
    os.makedirs(top, exist_ok=True)
    _unlink_links(os.path.join(top, ".git"))
    git_dir = os.path.join(top, ".git")
    if not os.path.exists(os.path.join(git_dir, "info", "attributes")):
        git(top, "init", "-q", "--template=")
        git(top, "config", "core.bare", "false")
        os.makedirs(os.path.join(git_dir, "info"), exist_ok=True)
        with open(os.path.join(git_dir, "info", "attributes"), "w") as file:
            file.write("* -text -filter -ident -working-tree-encoding\n")
    # We hold the claim, so a lock is what an interrupted launch left.
    for name in files.names_in(git_dir):
        if name.endswith(".lock"):
            files.remove(os.path.join(git_dir, name))
    if (marker := record(top)).get("tag"):
        save(top, {**marker, "tag": None})
    _hide_tag(git_dir)


def fetch(top: str, url: str, commit: str) -> str:
    """Fetches a commit from the origin, and returns its tree."""
    prepare(top)
    git(top, "fetch", "-q", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", url, commit)
    return git(top, "rev-parse", f"{commit}^{{tree}}").strip()


def check_out(slot: Slot, code: Code, chunks: Iterable[bytes], afresh: bool) -> str | None:
    """Takes in the chunks of a pack, and moves the tree to the snapshot. Returns where displaced files went, if any."""
    top = slot.checkout
    git_dir = os.path.join(top, ".git")
    if afresh and os.path.isdir(git_dir) and not os.path.islink(git_dir):
        _discard_objects(top)
    prepare(top)
    recent = record(top).get("recent", [])
    save(top, {"recent": recent})
    pack = os.path.join(git_dir, "objects", "pack", f"pack-{os.urandom(20).hex()}.pack")
    try:
        with open(pack, "wb") as file:
            file.writelines(chunks)
        if os.path.getsize(pack):
            git(top, "index-pack", pack)
    finally:
        if not os.path.exists(pack[: -len("pack")] + "idx"):
            files.remove(pack)

    with _keeping_built_binaries(top):
        displaced = displace(slot, _at_risk(top, code["tree"]))
        git(top, "read-tree", "--reset", "-u", code["tree"])
    if code["tree"] == code["commit_tree"]:
        import shutil

        shutil.copy2(os.path.join(git_dir, "podplay-index"), os.path.join(git_dir, "index"))
    else:
        git(top, "read-tree", code["commit_tree"], own_index=False)
    git(top, "hash-object", "-t", "commit", "-w", "--literally", "--stdin", data=code["object"].encode("latin-1"))
    _write(os.path.join(git_dir, "shallow"), code["commit"], "a")
    _write(os.path.join(git_dir, "HEAD"), code["commit"], "w")
    os.makedirs(os.path.join(top, REFS), exist_ok=True)
    trees = [code["tree"], code["commit_tree"]]
    for name in trees:
        _write(os.path.join(top, REFS, name), name, "w")
    recent = list(dict.fromkeys(trees + recent))[:_OFFERED]
    if sum(name.endswith(".pack") for name in files.names_in(os.path.dirname(pack))) > MOST_PACKS:
        with contextlib.suppress(WorkerError):  # the checkout is sound without it
            git(top, "repack", "-a", "-d", "-k", "-q", "-n", own_index=False)
    if tag := code.get("tag"):
        show_tag(functools.partial(git, top), git_dir, code["commit"], tag)
    save(top, {"tree": code["tree"], "trees": trees, "recent": recent, "tag": tag})
    return displaced


def displace(slot: Slot, names: list[str]) -> str | None:
    """Moves files that a job wrote out of the checkout. Returns the folder that they went to, if there are any."""
    import shutil

    folder = os.path.join(slot.folder, "displaced", f"{time.time():.3f}")
    for name in names:
        os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
        shutil.move(os.path.join(slot.checkout, name), os.path.join(folder, name))
    return folder if names else None


def _built_binaries(top: str) -> set[str]:
    names = filter(is_binary, all_built(top))
    return {name for name in names if not behind_link(top, name)}


@contextlib.contextmanager
def _keeping_built_binaries(top: str) -> Iterator[None]:
    """Keeps the binaries that were built here, even if the snapshot has the user's own builds, which may be stale."""
    aside = {name: os.path.join(top, ".git", f"built-{number}") for number, name in enumerate(_built_binaries(top))}
    for name, path in aside.items():
        os.replace(os.path.join(top, name), path)
    try:
        yield
    finally:
        for name, path in aside.items():
            with contextlib.suppress(OSError):  # the environment is then made anew
                if not behind_link(top, name):
                    os.makedirs(os.path.dirname(os.path.join(top, name)), exist_ok=True)
                    os.replace(path, os.path.join(top, name))
            files.remove(path)


def _write(path: str, line: str, mode: str) -> None:
    with open(path, mode) as file:
        file.write(line + "\n")


def _discard_objects(top: str) -> None:
    """Recreates a damaged repository. Our index stays if it is sound: it knows which files are ours to remove."""
    import shutil

    git_dir = os.path.join(top, ".git")
    index, kept = os.path.join(git_dir, "podplay-index"), os.path.join(os.path.dirname(top), "index.kept")
    if os.path.exists(index):
        os.replace(index, kept)
    shutil.rmtree(git_dir)
    prepare(top)
    if os.path.exists(kept):
        os.replace(kept, index)
        try:
            git(top, "ls-files")
        except WorkerError:
            files.remove(index)


def _at_risk(top: str, tree: str) -> list[str]:
    """Returns the job's files that the checkout would overwrite: edits to our files, and its own where ours now go."""
    listed = git(top, "ls-files", "-z", "-t", "--cached", "--modified").split("\0")[:-1]
    ours = {line[2:] for line in listed}
    risky = {line[2:] for line in listed if line.startswith("C ") and _is_there(top, line[2:])}
    for entry in git(top, "ls-tree", "-r", "-t", "-z", tree).split("\0")[:-1]:
        details, _, name = entry.partition("\t")
        path = os.path.join(top, name)
        if name in ours or not _is_there(top, name):
            continue
        _, kind, blob = details.split()
        if os.path.isdir(path) and not os.path.islink(path):
            if kind == "blob" and not ours.issuperset(files_below(top, name)):
                risky.add(name)
        elif _blob_id(path) != blob:
            risky.add(name)
    return sorted(name for name in risky if not any(name[:at] in risky for at, c in enumerate(name) if c == "/"))


def _is_there(top: str, name: str) -> bool:
    """Returns whether the checkout has this path. One behind a link does not count, as git replaces only the link."""
    return not behind_link(top, name) and os.path.lexists(os.path.join(top, name))


def files_below(top: str, name: str) -> Iterator[str]:
    path = os.path.join(top, name)
    if os.path.islink(path) or not os.path.isdir(path):
        yield name
    else:
        for child in files.names_in(path):
            yield from files_below(top, f"{name}/{child}")


def _blob_id(path: str) -> str | None:
    import hashlib

    if os.path.islink(path):
        target = os.fsencode(os.readlink(path))
        return hashlib.sha1(b"blob %d\0%s" % (len(target), target)).hexdigest()
    if not os.path.isfile(path):  # reading a FIFO would never end
        return None
    digest = hashlib.sha1(b"blob %d\0" % os.path.getsize(path))
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def current_snapshots(top: str) -> list[str]:
    marker = record(top)
    return list(marker.get("trees") or marker.get("recent", [])[:2])


def snapshots_last_used(top: str) -> dict[str, float]:
    refs = os.path.join(top, REFS)
    return {name: os.lstat(os.path.join(refs, name)).st_mtime for name in files.names_in(refs)}


def size_of_snapshots(top: str, old: list[str]) -> int:
    try:
        return git_objects.weigh(
            lambda args, data: git(top, *args, data=data.encode()), set(old), snapshots_last_used(top)
        )
    except WorkerError:  # damaged, which the next launch mends
        return 0


def drop_snapshots(top: str, old: list[str]) -> None:
    prepare(top)
    marker = record(top)
    save(top, {**marker, "recent": [name for name in marker.get("recent", []) if name not in old]})
    for name in old:
        files.remove(os.path.join(top, REFS, name))
    git(top, "repack", "-a", "-d", "-q", "-n", own_index=False)
    git(top, "prune", "--expire=now", own_index=False)
