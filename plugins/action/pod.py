"""The module podplay.tpu.pod, which runs on the controller."""

from __future__ import annotations

import difflib
import functools
import json
from typing import Any, cast

import yaml

from ..modules.pod import DOCUMENTATION
from ..plugin_utils.ansible_api.cloud_action import CloudAction, documented_options
from ..plugin_utils.backends.factory import repository_for
from ..plugin_utils.cloud import down_when_idle
from ..plugin_utils.cloud.interface import Differences, DriftError
from ..plugin_utils.cloud.provider import Provider
from ..plugin_utils.launch.teardown import Policy, require_elsewhere, teardown
from ..plugin_utils.model import values
from ..plugin_utils.model.cloud import PodInfo, PodRequest, only_one
from ..plugin_utils.model.errors import PodplayError, explained
from ..plugin_utils.model.settings import sound_url
from ..plugin_utils.output import report

_BOOT_TIMEOUT = 300.0
_SHOWN = ("name", "zone", "state", "accelerator_type", "tier", "slices", "labels")
_UNSHOWN = ("metadata", "startup_script", "relabel", "purge_labels", "down_when_idle")  # the first two may be secret


class ActionModule(CloudAction):
    ARGUMENTS = documented_options(DOCUMENTATION)
    ARGUMENTS["notify"]["no_log"] = True

    def outcome(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            return super().outcome(args)
        except DriftError as drift:
            return self._drifted(drift)

    def perform(self, args: dict[str, Any], provider: Provider, project: str, zones: list[str]) -> dict[str, Any]:
        if "all" in zones:
            raise PodplayError("Name the pod's zone, in `zones`.")
        name, timeout, check_mode = args["name"], args["wait_timeout"], bool(self._task.check_mode)
        if args["state"] == "present":
            request, url = _request(args), _url(args)
            if args["down_when_idle"] is not None:
                idle = _seconds(args["down_when_idle"])
                request["down_when_idle"] = down_when_idle.order(
                    name, project, self._options, idle, args["store"], check_mode
                )
            store = self.repository(args["store"])
            created = provider.create(project, zones, name, request, timeout, check_mode, store)
            if request["down_when_idle"] and not check_mode:
                self._confirm_autostop(provider, created.pod, url)
            if args["access"] and not check_mode and not url:
                self._try_to_enter(created.pod)
            given: Differences = {
                key: (None, value) for key, value in request.items() if value and key not in (*_SHOWN, *_UNSHOWN)
            }
            return _result(created.changed, created.before, created.pod, created.differing if created.before else given)
        seen = [
            provider.look({"name": name, "project": project, "zone": zone, "queued_resource": None}) for zone in zones
        ]
        pod = only_one([each for each in seen if each])
        if pod:
            require_elsewhere(pod)
            provider.delete(pod, timeout, check_mode=True)
        if pod and not check_mode:
            self._delete(pod, args)
        return _result(bool(pod), pod, None, {})

    def _drifted(self, drift: DriftError) -> dict[str, Any]:
        """Returns the failure for a pod that differs. Ansible shows no diff of a task that fails, so this does."""
        diff = _sides(drift.differing)
        if self._task.diff:
            was, now = (yaml.safe_dump(json.loads(json.dumps(side))).splitlines() for side in diff.values())
            report.output("\n".join(difflib.unified_diff(was, now, "before", "after", lineterm="")))
        return {"failed": True, "msg": str(drift), "exit_code": int(drift.code), "diff": diff}

    def _delete(self, pod: PodInfo, args: dict[str, Any]) -> None:
        if args["access"] and pod["state"] == "READY":
            try:
                self.enter(pod, wait=False)
            except PodplayError as error:
                remedy = "The pod was not deleted. `access: false` deletes it without saving what is on it."
                raise PodplayError(f"{error}\n{remedy}", error.code) from None
        target, policy = self.target(pod), Policy(save=args["access"], cancel_runs=True)
        teardown(target, repository_for(target, args["store"]), self._options, pod, policy, args["wait_timeout"])

    def _confirm_autostop(self, provider: Provider, pod: PodInfo, url: str | None) -> None:
        try:
            down_when_idle.confirm(provider, pod, _BOOT_TIMEOUT)
            if url:
                self.enter(pod, wait=True, then=functools.partial(down_when_idle.leave_url, url=url))
        except PodplayError as error:
            raise PodplayError(f"{error}\nThe pod is up and billing. `state: absent` deletes it.", error.code) from None

    def _try_to_enter(self, pod: PodInfo) -> None:
        """Sets up SSH access, or warns. A failure would hide that the pod is billing, and this controller may never log in."""
        try:
            self.enter(pod, wait=False)
        except Exception as error:
            self._display.warning(
                f"The pod {pod['name']} is up, but SSH does not work yet. "
                f"{explained(error)} podplay.tpu.access waits for SSH, and `access: false` skips this step."
            )


def _seconds(given: str) -> float:
    try:
        return values.seconds(given)
    except ValueError as error:
        raise PodplayError(f"down_when_idle {error}.") from None


def _url(args: dict[str, Any]) -> str | None:
    if args["notify"] and args["down_when_idle"] is None:
        raise PodplayError("`notify` only has an effect with down_when_idle. Add down_when_idle, or leave out notify.")
    return sound_url(args["notify"] or "", "notify")


def _metadata_value(key: str, value: object) -> str:
    if isinstance(value, bool):  # as Google writes its switches
        return str(value).upper()
    if not isinstance(value, (str, int)):
        raise PodplayError(f"The metadata {key} has to be text. Put it in quotes.")
    return str(value)


def _request(args: dict[str, Any]) -> PodRequest:
    if (seconds := args["max_run_duration"]) is not None and seconds <= 0:
        raise PodplayError(
            f"max_run_duration is a number of seconds above 0, not {seconds:g}. Leave it out for no limit."
        )
    request = {key: args.get(key) for key in PodRequest.__annotations__}
    labels = {str(key): str(value) for key, value in (args["labels"] or {}).items()}
    api = None if args["api"] == "both" else args["api"]
    request["purge_labels"] = args["purge_labels"] and args["labels"] is not None
    request["metadata"] = {str(key): _metadata_value(key, value) for key, value in (args["metadata"] or {}).items()}
    return cast(PodRequest, {**request, "labels": labels, "api": api, "relabel": True, "down_when_idle": None})


def _sides(differing: Differences) -> dict[str, dict[str, object]]:
    return {side: {key: pair[n] for key, pair in differing.items()} for n, side in enumerate(("before", "after"))}


def _result(changed: bool, before: PodInfo | None, after: PodInfo | None, differing: Differences) -> dict[str, Any]:
    was, now = ({key: pod.get(key) for key in _SHOWN} if pod else {} for pod in (before, after))
    sides = _sides(differing)
    return {
        "changed": changed,
        "pod": after,
        "diff": {"before": was and sides["before"] | was, "after": sides["after"] | now},
    }
