"""The module podplay.tpu.access, which runs on the controller."""

from __future__ import annotations

from typing import Any

from ..module_utils.store.interface import ObjectStore
from ..modules.access import DOCUMENTATION
from ..plugin_utils.ansible_api.cloud_action import CloudAction, documented_options
from ..plugin_utils.cloud import factory, key_grants, recreate
from ..plugin_utils.cloud.google import access
from ..plugin_utils.cloud.key_grants import Whose
from ..plugin_utils.cloud.provider import Provider, adapter
from ..plugin_utils.launch.reconciler_client import explained
from ..plugin_utils.model.cloud import Location, PodInfo, ambiguity, api_of, meant
from ..plugin_utils.model.errors import Exit, PodplayError, suggestion


class ActionModule(CloudAction):
    ARGUMENTS = documented_options(DOCUMENTATION)

    def perform(self, args: dict[str, Any], provider: Provider, project: str, zones: list[str]) -> dict[str, Any]:
        name, whose = args["name"], _whose(args)
        found = factory.cloud(self._options, [name]).pods([project], zones, waiting=True)
        pods = meant([pod for pod in found.pods if pod["name"] == name])
        if found.silent and not pods:
            raise found.unanswered()
        if len(pods) > 1:
            raise ambiguity([Location.of(pod) for pod in pods])
        pod, where = next(iter(pods), None), ", ".join(zones).replace("all", "any zone")
        missing = f"There is no pod {name} in {where}.{suggestion(name, [each['name'] for each in found.pods])}"
        api, check_mode = adapter(api_of(pod) if pod else "tpu", project, self._options), bool(self._task.check_mode)
        if args["state"] == "absent":
            if not pod and found.doubt:
                raise PodplayError(found.doubt, Exit.UNREACHABLE)
            if not pod:  # it may be on its way back
                self._display.warning(missing)
            with explained():
                changed = key_grants.revoke(api, name, pod, whose, self._stores(args["store"], pod), check_mode)
            return {"changed": changed, "pod": pod}
        if not pod and check_mode:  # an earlier task may be about to create it
            self._display.warning(missing)
            return {"changed": True, "pod": None}
        if not pod:
            raise PodplayError(missing)
        if pod["state"] != "READY":
            raise PodplayError(f"The pod {name} is {pod['state']}, not READY. See `podplay up`.", Exit.NOT_STARTED)
        if not whose.key:
            return {"changed": self.enter(pod, wait=True), "pod": pod}
        with explained():
            changed = key_grants.grant(api, pod, whose, self._stores(args["store"], pod), check_mode)
        return {"changed": changed, "pod": pod}

    def _stores(self, address: str | None, pod: PodInfo | None) -> list[ObjectStore]:
        """Returns PODPLAY_HOME, the shared store, and the store of the pod's unattended runs."""
        unattended = recreate.state_store_of(pod, self._options) if pod else None
        repositories = [self.repository(each) for each in {address, unattended or address}]
        return [repositories[0].home, *(objects for each in repositories if (objects := each.objects))]


def _whose(args: dict[str, Any]) -> Whose:
    whose = Whose(args["user"], args["key"] and args["key"].strip())
    whose.check()
    if args["state"] == "present" and bool(whose.user) != bool(whose.key):
        raise PodplayError("To let somebody in, give both `user` and `key`. With neither, this controller is let in.")
    if args["state"] == "present" or any(whose):
        return whose
    if not access.key_file().exists():
        raise PodplayError(
            f"This controller has no {access.key_file()}. Say whose keys to remove, with `user` or `key`."
        )
    return Whose(None, access.public_key())
