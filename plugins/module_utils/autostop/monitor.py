"""The monitor on each worker. The workers agree that all are idle and saved, and worker 0 deletes the pod.

Each worker writes its vote to the store. Once all are ready, worker 0 proposes that they take their claims and look
again, and acts only when every worker has answered that very proposal. So a stale vote or a silent worker deletes nothing.
"""

from __future__ import annotations

import contextlib
import logging
import os
import time
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, TypedDict, cast

from ..diagnosis import notices, text
from ..gcp.rest import Failure
from ..store import addresses, audit, delivery, layout
from ..store.interface import read_json, write_json
from ..system.files import WorkerError
from . import idleness, pending_recovery

if TYPE_CHECKING:
    from typing import NotRequired

    from ..gcp.own_pod import OwnPod
    from ..protocol.answers import HeldClaim
    from ..protocol.autostop import AutostopConfig

_log = logging.getLogger(__name__)
_FASTEST, _SLOWEST = 0.3, 10.0  # between looks
_ANSWER_LIMIT = 90.0
_HOLD = 1200.0  # how long a proposal keeps the claims if worker 0 dies. The deletion is asked for in the first half
_GRACE_PERIOD = 600.0  # before an obstacle is reported, or a deletion that failed is tried again
_SENDING = 30.0
_BEAT = 300.0  # a vote is written again this often, and one that has missed three is of a monitor that is gone


class Vote(TypedDict):
    """A worker's readiness for the deletion, in leaving/KEY/workers/N.json."""

    why: str | None  # why the worker is not ready
    odd: bool  # whether that reason is worth a notice, if it lasts
    call: str | None  # the id of the proposal for which the worker holds its claims
    at: NotRequired[float]  # when it was written


class Proposal(TypedDict, total=False):
    """Worker 0's request that all take their claims, in leaving/KEY/call.json."""

    id: str
    until: float


class CalledOff(Exception):
    """There is no more reason to delete the pod."""


class Policy:
    """The reason to delete the pod, and when. This base class deletes it for being idle."""

    flag, reason = "--down-when-idle", "idle"
    expected: tuple[str, ...] = ("claim", "person")  # the kinds of use that nobody needs to hear of
    must_notify = False  # a notice was asked for, so it is recorded as undelivered if the URL has been lost

    def __init__(self, config: AutostopConfig, key: str, notify: Callable[[], str | None]) -> None:
        self.config, self.key, self.notify = config, key, notify

    def because(self) -> str:
        return f"it has been idle for {text.age(self.config['idle'])}"

    def delay(self) -> str | None:
        """Returns what else this worker has to wait for. It is called before every look, and may raise CalledOff."""
        return None


def _ready(why: str | None = None, odd: bool = False, call: str | None = None) -> Vote:
    return {"why": why, "odd": odd, "call": call}


_SILENT = _ready("Its autostop monitor does not report. `podplay down` deletes the pod.", odd=True)


def _if_fresh(vote: Vote) -> Vote:
    return vote if time.time() - vote.get("at", 0) < 3 * _BEAT else _SILENT


class Monitor:
    def __init__(self, policy: Policy, pod: OwnPod, paths: Callable[[], idleness.WorkerPaths]) -> None:
        self._policy, self._pod, self._paths = policy, pod, paths
        self._objects, self._folder = addresses.open_store(policy.config["store"]), f"leaving/{policy.key}/"
        self._claim: HeldClaim = {"run": f"`{policy.flag}`", "owner": "the pod", "chips": None, "since": time.time()}
        self._used = self._delayed = time.monotonic()  # when the worker was last in use, and last delayed
        self._rested, self._saved = 0.0, False
        self._published: Vote | None = None
        self._published_at = 0.0
        self._answered: str | None = None
        self._heard: dict[str, tuple[str, Vote]] = {}
        self._stuck: float | None = None
        self._wanted = False  # the worker is in ordinary use, so no trouble keeps the pod yet
        self._awaited = ""
        self._told: set[str] = set()
        self._pace = _FASTEST

    def run(self) -> None:
        """Monitors the worker until the VM dies or the deletion is called off."""
        idle = self._policy.config["idle"]
        slowest = min(_SLOWEST, max(idle / 4, _FASTEST)) if idle else _SLOWEST
        while True:
            try:
                self.step()
            except CalledOff as reason:
                return _log.info("%s", reason)
            except (WorkerError, Failure, OSError) as error:
                self._waits(str(error), odd=not self._wanted)
            except Exception:  # a monitor that dies leaves a pod billing
                self._waits(f"Its autostop monitor failed: {traceback.format_exc()}", odd=True)
            time.sleep(self._pace)
            self._pace = min(slowest, self._pace * 1.1)

    def step(self) -> None:
        vote = self._vote()
        self._wanted = bool(vote["why"]) and not vote["odd"]
        if self._pod.number == 0 and not self._published:  # a proposal of an earlier boot or pod would hold claims
            write_json(self._objects, f"{self._folder}call.json", {})
        self._publish(vote)
        if self._pod.number == 0:
            self._lead(vote)
        elif not self._wanted:
            self._follow(vote)
            if self._pod.number == 1:
                self._deputize()

    def _vote(self) -> Vote:
        delay, use, limit = self._policy.delay(), idleness.look(self._paths()), self._policy.config["idle"]
        now = time.monotonic()
        if use["busy"]:
            self._used, self._saved = now, False
            return _ready(use["busy"], odd=use["kind"] not in self._policy.expected)
        if delay:
            self._delayed, self._saved = now, False
            return _ready(delay, odd=now - self._used >= limit)
        if min(use["quiet"], now - self._used, now - self._delayed) < limit:
            self._saved = False
            return _ready("It was used a short while ago.")
        if not self._saved:
            if lacking := idleness.unsaved(self._paths(), _SENDING, self._policy.config["store"]):
                return _ready(lacking, odd=True)
            self._saved, self._pace = True, _FASTEST
        return _ready()

    def _name(self) -> pending_recovery.PodName:
        return pending_recovery.PodName(self._policy.config["project"], self._pod.zone, self._policy.config["pod"])

    def _busy(self) -> str | None:
        return idleness.look(self._paths(), lambda claim: claim.get("since") == self._claim["since"])["busy"]

    def _last_look(self, claimed: bool) -> str | None:
        if not claimed:
            return "A run has just been launched."
        return self._busy() or idleness.unsaved(self._paths(), _SENDING, self._policy.config["store"])

    def _publish(self, vote: Vote) -> None:
        if vote != self._published or time.monotonic() - self._published_at > _BEAT:
            name = f"{self._folder}workers/{self._pod.number}.json"
            write_json(self._objects, name, {**vote, "at": time.time()})
            if vote != self._published:
                _log.info("%s", vote["why"] or "Ready.")
            self._published, self._published_at = vote, time.monotonic()

    def _proposal(self) -> Proposal:
        return cast(Proposal, read_json(self._objects, f"{self._folder}call.json") or {})

    def _follow(self, vote: Vote) -> None:
        proposal = self._proposal()
        if vote["why"] or proposal.get("until", 0) < time.time() or proposal["id"] == self._answered:
            return
        with idleness.claiming(self._paths(), self._claim) as claimed:
            why = self._last_look(claimed)
            self._publish(_ready(why, call=None if why else proposal["id"]))
            self._answered = proposal["id"]
            while not why and time.time() < proposal["until"]:
                time.sleep(1)
                with contextlib.suppress(WorkerError):  # worker 0 counts on these claims, whatever the store does
                    if self._proposal() != proposal:
                        return
                    if busy := self._busy():
                        self._publish(_ready(busy))

    def _deputize(self) -> None:
        """Sends a notice from worker 1 if worker 0 stays silent, and so cannot send it."""
        first = cast(Vote, read_json(self._objects, f"{self._folder}workers/0.json") or {})
        if _if_fresh(first) is _SILENT:
            self._waits(text.fold({0: str(_SILENT["why"])}), odd=True, tells=True)
        else:
            self._stuck = None

    def _others(self) -> dict[int, Vote]:
        folder = f"{self._folder}workers/"
        for name, listed in self._objects.list(folder, deep=False).items() if self._pod.size > 1 else ():
            if name != "0.json" and self._heard.get(name, ("",))[0] != listed.generation:
                told = cast(Vote, {**_SILENT, **(read_json(self._objects, folder + name) or {})})
                if told["why"] != self._heard.get(name, ("", _SILENT))[1]["why"]:
                    self._pace = _FASTEST
                self._heard[name] = listed.generation, told
        return {n: _if_fresh(self._heard.get(f"{n}.json", ("", _SILENT))[1]) for n in range(1, self._pod.size)}

    def _lead(self, own: Vote) -> None:
        votes = {0: own} if self._wanted else {0: own, **self._others()}
        if waiting := {number: each["why"] for number, each in votes.items() if each["why"]}:
            return self._waits(text.fold(waiting), odd=all(votes[number]["odd"] for number in waiting))
        if time.monotonic() < self._rested:
            return None
        if coming := pending_recovery.runs(self._objects, self._name()):
            self._rested = time.monotonic() + self._pace * 6
            return self._waits(pending_recovery.explain(coming[0]), odd=True)
        with idleness.claiming(self._paths(), self._claim) as claimed:
            if not self._last_look(claimed):
                self._act()
        self._saved = False
        return None

    def _act(self) -> None:
        proposal: Proposal = {"id": os.urandom(8).hex(), "until": time.time() + _HOLD}
        try:
            write_json(self._objects, f"{self._folder}call.json", proposal)
            if self._gather(proposal):
                self._delete(proposal)
        except (WorkerError, Failure) as error:
            self._rested = time.monotonic() + _GRACE_PERIOD
            self._tell("pod_kept", f"could not delete itself, and is still billing. It will try again. {error}")
        write_json(self._objects, f"{self._folder}call.json", {})

    def _gather(self, proposal: Proposal) -> bool:
        """Waits until all workers hold their claims for this proposal. Returns False if one has come into use."""
        deadline = time.monotonic() + _ANSWER_LIMIT
        while (others := self._others()) is not None and not any(each["why"] for each in others.values()):
            if not (silent := [number for number, each in others.items() if each["call"] != proposal["id"]]):
                return True
            if time.monotonic() > deadline:
                raise WorkerError(f"No answer came from {text.workers(silent)}.")
            time.sleep(_FASTEST)
        return False

    def _delete(self, proposal: Proposal) -> None:
        """Deletes the pod. The notice comes first, as this VM goes with the pod."""
        self._told.clear()
        stored = f"Its runs and their working files are in {self._policy.config['store']}, or in stores of their own."
        because = self._policy.because()
        self._tell("pod_deleted", f"is deleting itself, as {because}. {stored} {self._pod.leftovers}".rstrip())
        if not self._gather(proposal) or self._busy() or time.time() > proposal["until"] - _HOLD / 2:
            return self._tell("pod_kept", "was not deleted after all, as it has just come into use.")
        api = self._policy.config["api"]
        pod_spec = self._objects.read(name := layout.pod_spec(*self._name(), api))
        pending_recovery.note_deletion(self._objects, self._name(), api)
        event, deletion = audit.new("deleted", "the pod itself", self._name().pod, {"reason": self._policy.flag})
        write_json(self._objects, event, deletion)
        try:
            self._pod.delete()
        except (WorkerError, Failure):
            self._objects.delete(event)
            if pod_spec:  # the pod stays, so a recovery may yet need it
                self._objects.write(name, pod_spec.data)
            raise
        time.sleep(max(0.0, proposal["until"] - time.time()))
        return None

    def _waits(self, why: str, odd: bool, tells: bool = False) -> None:
        if not odd:
            self._stuck = None
        self._stuck = self._stuck or (time.monotonic() if odd else None)
        if (tells or self._pod.number == 0) and self._stuck and time.monotonic() - self._stuck >= _GRACE_PERIOD:
            self._tell("pod_kept", f"has not deleted itself, and is still billing.\n{why}")
        if why != self._awaited:
            self._awaited = why
            _log.info("Waiting. %s", why)

    def _tell(self, event: str, what: str) -> None:
        message = f"The pod {self._policy.config['pod']} {what}"
        if message not in self._told:
            self._told.add(message)
            _log.info("%s", message)
            notice = notices.of_pod(event, self._policy.config["pod"], self._policy.reason, message)
            if (url := self._policy.notify()) or self._policy.must_notify:
                delivery.send(url, notice, delivery.pod_subject(*self._name()), self._objects)
