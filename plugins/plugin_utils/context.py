"""What a stage works with: the settings, the pod, the connections, and what earlier stages found."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ..module_utils.protocol.wire import Json
from .ansible_api.play import HostView, Play
from .model.errors import PodplayError
from .model.pod import NoWorkers, Pod, build, find_hosts
from .model.settings import Settings
from .providers import choice
from .providers.tpu_api import reach
from .transport import keeper
from .transport.fleet import Fleet, raise_file_limit

T = TypeVar("T")


class Context:
    def __init__(self, play: Play, check_mode: bool) -> None:
        self.play = play
        self.state: Json = {}
        self.changed = False
        self.to_delete: Json | None = None  # the cloud pod that --down-after still has to delete
        self._check_mode = check_mode
        self._wanted: str | None = None
        self._booting = False
        self._host: HostView | None = None
        self._fleet: Fleet | None = None

    @property
    def wanted(self) -> str | None:
        return self._wanted or self.play.first.settings.pod

    @property
    def host(self) -> HostView:
        """The pod's first worker, whose variables hold for the whole pod."""
        if self._host is None:
            try:
                wanted = self.state["pod"].name if "pod" in self.state else self.wanted
                self._host = self.play.view(find_hosts(self.play, wanted)[1][0])
            except PodplayError:  # said when the pod itself is needed
                self._host = self.play.stand_in(self.wanted)
        return self._host

    @property
    def settings(self) -> Settings:
        return self.host.settings

    @property
    def pretend(self) -> bool:
        return self._check_mode or self.settings.dry_run

    @property
    def pod(self) -> Pod:
        return self.once("pod", Context._build_pod)

    def _build_pod(self) -> Pod:
        if self.play.cloud.get("cached"):
            self.play.refresh()  # the pod may have been made again since, at other addresses
            self._host = None
        return build(self.play, *find_hosts(self.play, self.wanted))

    def has_workers(self) -> bool:
        try:
            return bool(self.pod)
        except NoWorkers:
            return False

    @property
    def fleet(self) -> Fleet:
        if self._fleet is None:
            cloud = None if self.state.get("reached") else self.pod.cloud
            if cloud and choice.cloud(cloud["options"]).introduce(cloud, may_change=not self.pretend):
                del self.state["pod"]
            self._fleet = Fleet(self.pod, traceless=self.pretend)
            if cloud:
                self.state["reached"] = True
                reach.connect(self, cloud, patient=self._booting)
        return self._fleet

    def choose(self, name: str) -> None:
        """Turns to another pod, or to the same one afresh."""
        self.close()
        self._wanted, self._host, self.state = name, None, {}

    def start_over(self, name: str) -> None:
        """For a pod that has just come up, which the play's inventory does not know."""
        self.choose(name)
        self.play.refresh()
        self._booting = True

    def once(self, key: str, compute: Callable[[Context], T]) -> T:
        if key not in self.state:
            self.state[key] = compute(self)
        return self.state[key]  # type: ignore[no-any-return]

    def resume(self) -> None:
        raise_file_limit()
        if kept := keeper.take():
            (self.state, self.to_delete), sessions = kept
            if sessions:
                self.fleet.sessions = sessions

    def suspend(self) -> None:
        keeper.leave((self.state, self.to_delete), self._fleet.sessions if self._fleet else {})

    def close(self) -> None:
        if self._fleet:
            self._fleet.close()
            self._fleet = None
