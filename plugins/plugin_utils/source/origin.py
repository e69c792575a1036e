"""Finds what a project's origin has, for workers and Kubernetes pods that fetch the code from there."""

from __future__ import annotations

from ...module_utils.protocol.redaction import has_secret_name
from ..model.errors import PodplayError
from ..output import report
from . import git, git_filters
from .snapshot import Snapshot


def require_pushed(pinned: Snapshot) -> None:
    """Raises unless Kubernetes pods can fetch the code from the origin. Sets `pinned.code["commit"]` to what they fetch."""
    code = pinned.code
    if code["base"] and not _has_edits(pinned):  # pods fetch it whole, with any secret file that was committed
        code["commit"] = code["base"]
    if code["commit"] != code["base"]:
        raise PodplayError(
            "The tree has uncommitted changes, and pods fetch from the remote. Commit and push, or give --commit."
        )
    if not code["origin"]:
        raise PodplayError("The repository has no remote `origin` for the pods to fetch from. Add one and push.")
    if pinned.repo.top and not _has(pinned.repo, code["origin"], code["commit"]):
        raise PodplayError(
            f"{code['origin']} lacks the commit {code['commit'][:12]}, and pods fetch from there. Push it."
        )
    _warn_of_filters(pinned)


def _has_edits(pinned: Snapshot) -> bool:
    """Returns whether the tree differs from HEAD by more than the secret files that were left out."""
    code, store = pinned.code, pinned.store
    if not pinned.as_seen or code["commit"] == code["base"]:
        return False
    committed = {name: file for name, file in store.entries(str(code["base"])).items() if name not in pinned.withheld}
    return committed != store.entries(code["commit_tree"])


def _has(repo: git.Repo, origin: str, commit: str) -> bool:
    url = repo.origin() or ""
    tips = [row.split()[0].decode() for row in git.remote(repo.place, url, "ls-remote", "--", origin).splitlines()]
    revisions = "\n".join([commit, *(f"^{tip}" for tip in tips)]).encode()
    unpushed = git.line(repo.place, "rev-list", "-1", "--ignore-missing", "--stdin", data=revisions)
    # The remote may have moved on past what was fetched here.
    return not unpushed or bool(git.mirror(url, commit).resolve(commit))


def _warn_of_filters(pinned: Snapshot) -> None:
    stored = pinned.store.entries(pinned.code["commit_tree"])
    differing = [name for name, file in stored.items() if pinned.entries.get(name, file) != file]
    found = git_filters.attributes(pinned.repo.place, differing) if differing else {}
    if filtered := [name for name, attributes in found.items() if attributes.get("filter", "lfs") != "lfs"]:
        report.warn(
            f"Pods do not have your git filters, so they get these files as git stores them: {', '.join(filtered[:5])}"
            f"{' and more' if filtered[5:] else ''}."
        )


def newest_pushed(pinned: Snapshot) -> str:
    """Returns the commit for workers to fetch, and keeps its tree, so that a pack can leave out what that tree holds."""
    commit = _last_pushed(pinned) if pinned.code["origin"] else None
    if commit is None:
        raise PodplayError(
            "Workers cannot fetch from the origin: nothing has been pushed there. Push, or drop --fetch."
        )
    store = pinned.store
    tree = store.run("rev-parse", f"{commit}^{{tree}}").decode().strip()
    # Keeping it would copy a file of secrets into the store. The price is a pack of the whole snapshot.
    if not any(name in pinned.withheld or has_secret_name(name) for name in store.entries(tree)):
        with store.locked():
            store.keep([tree])
    return commit


def _last_pushed(pinned: Snapshot) -> str | None:
    """Returns the newest ancestor that the origin is known to have."""
    base = pinned.code["base"]
    if pinned.repo.top is None or base is None:
        return base
    rows = git.line(pinned.repo.place, "rev-list", "--boundary", base, "--not", "--remotes=origin").split()
    return next((row[1:] for row in rows if row.startswith("-")), None) if rows else base
