"""Reads and writes one pod's desired state, in the pod's folder of a store."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from ..protocol.autostop import part_name
from ..protocol.desired_state import DesiredState, RecreateSpec
from ..protocol.shapes import NUMBER, fits
from ..store import layout, run_index, run_phase
from ..store.interface import ObjectStore, StoreError, compare_and_swap, read_versioned, write_if_unchanged
from ..store.run_phase import RunPhase
from ..system import pools
from .decisions import specs_of, zone_of

_STATE = "watch.json"
_TEXT_OR_NONE, _TIME_OR_NONE = (str, None), (NUMBER, None)
_NAME = layout.is_plain
_RESOURCE = {"url": str, "create": str, "delete": str, "body": dict}
_SPEC = {
    "pod": _RESOURCE,
    "needs": [_RESOURCE],
    "signs": [{"url": str, "path": [(str, int)], "values": list, "means": str}],
    "identity": str,
    "vanishes": bool,
    "secret": _TEXT_OR_NONE,
    "slices": [lambda pair: fits(pair, [_TEXT_OR_NONE]) and len(pair) == 2],
}
_RUN = {
    **dict.fromkeys(("run", "order"), _NAME),
    **dict.fromkeys(("recover", "used", "attempt", "since", "expires"), NUMBER),
    "secret": _TEXT_OR_NONE,
    "unclear": _TIME_OR_NONE,
    "silent": bool,
}
_ASKED = {"time": NUMBER, "identity": _TEXT_OR_NONE, "ready": _TIME_OR_NONE, "handed": bool, "doomed": bool}
_SHAPE = {
    **dict.fromkeys(("attended", "replacing", "paid", "closed"), bool),
    **dict.fromkeys(("expires", "patience", "busy"), NUMBER),
    **dict.fromkeys(("tried", "schedule", "litter"), [str]),  # noqa: RUF024
    **dict.fromkeys(("operation", "trouble"), _TEXT_OR_NONE),
    "pod": str,
    "recipe": _SPEC,
    "other_zones": [_SPEC],
    "hosts": [{"user": str, "config": {"root": str}}],  # the rest is pinned by a checksum
    "runs": [_RUN],
    "asked": (_ASKED, None),
    "refused": ({"since": NUMBER, "count": int, "why": str, "is_quota": bool}, None),
    "holder": (_NAME, None),
    "dropped": dict,
}


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Adds the keys that earlier releases did not write."""
    if isinstance(state.get("asked"), dict):
        state["asked"].setdefault("made", False)
    unset = dict.fromkeys(("operation", "refused", "holder"))
    return {"attended": False, "other_zones": [], "tried": [], **unset, **state}


def folder_of(project: str, zone: str, pod: str) -> str:
    """Returns the folder of a pod's state. The zone is the one in which the state began."""
    return f"unattended/{project}.{zone}.{pod}/"


def _folders_of(objects: ObjectStore, project: str, pod: str) -> list[str]:
    """Returns the folders of all the states of pods of this name."""
    form = rf"{re.escape(project)}\.[-a-z0-9]+\.{re.escape(pod)}/{_STATE}"
    return [f"unattended/{name[: -len(_STATE)]}" for name in objects.list("unattended/") if re.fullmatch(form, name)]


def wheel_of(sha256: str) -> str:
    return f"unattended/uv/{sha256}.whl"


def name_stem(pod: str) -> str:
    """Returns how the names of a pod's schedule, job and secrets begin."""
    return f"podplay-{re.sub('[^a-z0-9]', '-', pod[:40].lower()).rstrip('-')}-"


class UrlAllowlist(NamedTuple):
    """The URLs that a desired state may name: only those of its own pod, since anyone of the team can write the state."""

    project: str
    pod: str
    endpoint: str | None

    def stray(self, state: DesiredState) -> str | None:
        """Returns the first URL that has nothing to do with the pod."""
        return next(filter(None, (self._stray(state, spec) for spec in specs_of(state))), None)

    def _stray(self, state: DesiredState, spec: RecreateSpec) -> str | None:
        zone, pod = zone_of(spec), re.escape(self.pod)
        host = re.escape(self.endpoint) if self.endpoint else r"https://[a-z]+\.googleapis\.com"
        top, word = rf"{host}/(v1|v2|compute/v1)/projects/{re.escape(self.project)}", "[-a-z0-9]+"
        ours = rf"{top}/(secrets|locations/{word}/jobs)/{name_stem(self.pod)}[0-9a-f]{{10}}(-run|-pod)?"
        part, region = re.escape(part_name(zone, self.pod)), zone.rpartition("-")[0]
        # Another tool may have given the queued resource a name of its own. Only a pinned spec deletes such a one.
        forms = (
            rf"locations/{zone}/nodes(/|\?nodeId=){pod}",
            rf"locations/{zone}/queuedResources(/{word}(\?force=true)?|\?queuedResourceId={word})",
            rf"zones/{zone}/(instances|instanceGroupManagers)(/{pod})?",
            rf"(global/instanceTemplates|regions/{region}/resourcePolicies)(/{part})?",
        )
        changed = rf"{top}/({'|'.join(forms)})"
        read = rf"{changed}|{top}/locations/{zone}/nodes/{word}"
        operation = rf"{top}/(global|regions/{region}|(zones|locations)/{zone})/operations/[-\w]+"
        made = [*state["schedule"], *state["litter"], spec["secret"], *(run["secret"] for run in state["runs"])]
        parts = [url for each in (spec["pod"], *spec["needs"]) for url in (each["url"], each["create"], each["delete"])]
        looked_at = [*(sign["url"] for sign in spec["signs"]), *(url for _, url in spec["slices"])]
        needs = [each["delete"] for each in spec["needs"]]
        tried: list[tuple[str, Sequence[str | None]]] = [
            (ours, made),
            (changed, parts),
            (rf"{top}/{forms[-1]}", needs),
            (read, looked_at),
            (operation, [state["operation"]] if spec is state["recipe"] else []),
        ]
        return next((url for form, urls in tried for url in urls if url and not re.fullmatch(form, url)), None)


class StateStore(NamedTuple):
    objects: ObjectStore
    folder: str
    allowlist: UrlAllowlist | None = None

    def name(self, *parts: str) -> str:
        return self.folder + "/".join(parts)

    def spec_name(self, name: str) -> str:
        return self.name("orders", f"{name}.json")

    def _checked(self, stored: dict[str, Any] | None) -> DesiredState | None:
        """Returns a state in today's form. Refuses one that is damaged, or that names what is not its pod's."""
        if not stored:
            return None
        found, where = _upgraded(stored), f"{self.objects.address}/{self.name(_STATE)}"
        if bad := [key for key, shape in _SHAPE.items() if key not in found or not fits(found[key], shape)]:
            raise StoreError(f"{where} is damaged in {', '.join(bad)}, so it is not used. Delete it.")
        state = cast("DesiredState", found)
        if self.allowlist and (url := self.allowlist.stray(state)):
            raise StoreError(f"{where} names {url!r}, which is not part of its pod, so it is not used. Delete it.")
        return state

    def read(self) -> tuple[DesiredState | None, str]:
        """Returns the desired state and its generation."""
        state, generation = read_versioned(self.objects, self.name(_STATE))
        return self._checked(state), generation

    def write(self, state: DesiredState, generation: str) -> bool:
        """Writes the desired state, and returns False if it has changed since it was read."""
        return write_if_unchanged(self.objects, self.name(_STATE), state, generation)

    def replace(self, change: Callable[[DesiredState | None], DesiredState | None]) -> DesiredState | None:
        """Replaces the desired state by what `change` returns, unless that is None."""
        state = compare_and_swap(self.objects, self.name(_STATE), lambda before: change(self._checked(before)))
        return cast("DesiredState | None", state and _upgraded(state))

    def update(self, change: Callable[[DesiredState], object]) -> DesiredState | None:
        """Changes the desired state in place, if there is one."""

        def changed(state: DesiredState | None) -> DesiredState | None:
            if state:
                change(state)
            return state

        return self.replace(changed)

    def phases(self, state: DesiredState) -> dict[str, RunPhase]:
        if state["attended"]:  # its controller has seen the run lose its pod, and looks out for a cancel
            return {run["run"]: RunPhase("live", attempt=run["attempt"], started=True) for run in state["runs"]}
        runs = [run["run"] for run in state["runs"]]
        return pools.each(lambda run: run_phase.read(self.objects, run_index.read(self.objects, run)), runs, 8)


def states_of(objects: ObjectStore, allowlist: UrlAllowlist) -> list[tuple[StateStore, DesiredState]]:
    """Returns the states of all pods of one name and project."""
    stores = [StateStore(objects, each, allowlist) for each in _folders_of(objects, allowlist.project, allowlist.pod)]
    return [(store, state) for store in stores if (state := store.read()[0])]


def find(objects: ObjectStore, allowlist: UrlAllowlist, zone: str, run: str | None = None) -> StateStore:
    """Returns the place of the state that knows a run, or else that of the pod which is in the zone now."""
    found = states_of(objects, allowlist)
    fitting = [
        *(store for store, state in found if any(each["run"] == run for each in state["runs"])),
        *(store for store, state in found if run in state["dropped"] and not state["attended"]),
        *(store for store, state in found if state["runs"] and zone_of(state["recipe"]) == zone),
    ]
    return next(iter(fitting), StateStore(objects, folder_of(allowlist.project, zone, allowlist.pod), allowlist))
