"""Applies Ansible's keyword `environment` to the tasks that act on the controller.

Ansible gives it only to the modules that it runs, and ours are action plugins.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping

from ..cloud import factory
from ..cloud.google import gcloud_config
from ..model.errors import PodplayError
from ..model.target import CloudDefaults
from .play import Play
from .steps import Reach

_GOOGLES = ("CLOUDSDK_", "GOOGLE_", "GCE_METADATA_", "STORAGE_EMULATOR_HOST")
CONTROLLER = {"localhost", "127.0.0.1"}


@contextlib.contextmanager
def applied(variables: Mapping[str, str]) -> Iterator[CloudDefaults]:
    """Sets the variables in this process for the block, and yields the cloud defaults that they choose."""
    if not variables:
        yield CloudDefaults()
        return
    if project := variables.get("GOOGLE_CLOUD_PROJECT"):  # which gcloud's configuration would otherwise override
        variables = {"CLOUDSDK_CORE_PROJECT": project, **variables}
    saved, before = dict(os.environ), gcloud_config.defaults()
    os.environ.update(variables)
    factory.clear_caches()
    try:
        pairs = zip(before, gcloud_config.defaults(), gcloud_config.DEFAULTS, strict=True)
        given = {name for name, value in variables.items() if value}
        yield CloudDefaults(
            *(now if now != was or gcloud_config.variable(*key) in given else None for was, now, key in pairs)
        )
    finally:
        os.environ.clear()
        os.environ.update(saved)
        factory.clear_caches()


@contextlib.contextmanager
def for_step(play: Play, reach: Reach, present: Collection[str] | None) -> Iterator[None]:
    """Applies the controller's part of a role's `environment`, and reads the inventory again with those variables."""
    variables = _of_the_controller(play, reach, present or [play.first.name])
    with applied(variables) as play.chosen_by_environment:
        if variables != play.environment and reach is not Reach.HERE:
            play.environment = variables
            play.refresh()
        yield


def _of_the_controller(play: Play, reach: Reach, hosts: Collection[str]) -> dict[str, str]:
    """Returns the part of `environment` that is for the controller. In a play on localhost that is all of it.

    Any other play means it for the workers and their jobs, except Google's variables in a step that starts nothing there.
    """
    on_controller = set(hosts) <= CONTROLLER and not play.own_pods
    if reach not in (Reach.CLOUD, Reach.HERE) and not (reach is Reach.POD and on_controller and play.cloud):
        return {}
    first, *others = (
        {
            name: value
            for name, value in play.keywords(host).environment.items()
            if on_controller or name.startswith(_GOOGLES)
        }
        for host in hosts
    )
    if names := sorted({name for other in others for name, _ in first.items() ^ other.items()}):
        raise PodplayError(
            f"The hosts differ in {', '.join(names)} of `environment`, and this task acts once for them all. "
            "Give each value a play of its own."
        )
    return first
