"""What a stage works with: the settings, the pod, the connections, and what earlier stages found."""

from __future__ import annotations

import functools
from typing import Any

from ..module_utils.wire import Json
from . import keeper, pod
from .fleet import Fleet, raise_file_limit
from .play import HostView, Play
from .settings import Settings


class Context:
    def __init__(self, play: Play, check_mode: bool) -> None:
        self.play = play
        self.state: Json = {}
        self.changed = False
        self._check_mode = check_mode
        self._fleet: Fleet | None = None

    @functools.cached_property
    def host(self) -> HostView:
        """The pod's first worker, whose variables hold for the whole pod."""
        if "pod" in self.state:
            return self.play.view(self.state["pod"].workers[0].name)
        try:
            return self.play.view(pod.find_hosts(self.play)[1][0])
        except pod.NoWorkers:
            return self.play.first

    @property
    def settings(self) -> Settings:
        return self.host.settings

    @property
    def pretend(self) -> bool:
        return self._check_mode or self.settings.dry_run

    @property
    def pod(self) -> pod.Pod:
        if "pod" not in self.state:
            self.state["pod"] = pod.build(self.play, *pod.find_hosts(self.play))
        return self.state["pod"]  # type: ignore[no-any-return]

    @property
    def fleet(self) -> Fleet:
        if self._fleet is None:
            self._fleet = Fleet(self.pod.workers, traceless=self.pretend)
        return self._fleet

    def resume(self) -> None:
        raise_file_limit()
        if kept := keeper.take():
            self.state, sessions = kept
            if sessions:
                self.fleet.sessions = sessions

    def suspend(self) -> None:
        keeper.leave(self.state, self._fleet.sessions if self._fleet else {})

    def close(self) -> None:
        if self._fleet:
            self._fleet.close()
            self._fleet = None

    def once(self, key: str, compute: Any) -> Any:
        if key not in self.state:
            self.state[key] = compute(self)
        return self.state[key]

    def pod_is_gone(self, missing: set[int]) -> bool:
        return False

    def has_workers(self) -> bool:
        try:
            return bool(self.pod)
        except pod.NoWorkers:
            return False
