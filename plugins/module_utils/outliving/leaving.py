"""A pod's workers agree that all are idle and saved, and the first one deletes the pod.

Each tells the store whether it is ready. Once all are, the first calls on them to take their claims and look again, and
acts only when every one has answered that very call. So what is old in the store, or a worker that is silent, deletes
nothing.
"""

from __future__ import annotations

import contextlib
import os
import time
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, TypedDict, cast

from ..google.rest import Failure
from ..judging import text
from ..protocol.leaving import notice
from ..system import posting
from ..system.files import Refusal
from . import idleness, places
from .seam import read_json, write_json

if TYPE_CHECKING:
    from ..google.own_pod import OwnPod
    from ..protocol.answers import HeldClaim
    from ..protocol.leaving import Order

_FASTEST, _SLOWEST = 0.3, 10.0  # between looks
_ANSWER_LIMIT = 90.0
_HOLD = 1200.0  # for which a call keeps the claims, if its caller dies. A deletion is asked for within the first half
_PATIENCE = 600.0  # before an obstacle is told of, or a deletion that failed is tried again
_SENDING = 30.0


class Standing(TypedDict):
    """leaving/KEY/workers/N.json"""

    why: str | None  # it is not ready
    odd: bool  # that is worth a notice, if it lasts
    call: str | None  # for which it holds its claims


class Call(TypedDict, total=False):
    """leaving/KEY/call.json"""

    id: str
    until: float
    dismissed: bool


class Dismissed(Exception):
    """There is no more reason to delete the pod."""


class Wish:
    """Why the pod is to go. This one is for being idle."""

    flag, reason = "--down-when-idle", "idle"
    expected: tuple[str, ...] = ("claim", "person")  # the kinds of use that nobody needs to hear of

    def __init__(self, order: Order, key: str, notify: Callable[[], str | None]) -> None:
        self.order, self.key, self.notify = order, key, notify

    def because(self) -> str:
        return f"it has been idle for {text.age(self.order['idle'])}"

    def is_early(self) -> bool:
        return False

    def obstacle(self) -> str | None:
        """Asked on the first worker alone, once all are ready."""
        return None


def _ready(why: str | None = None, odd: bool = False, call: str | None = None) -> Standing:
    return {"why": why, "odd": odd, "call": call}


class Watch:
    def __init__(self, wish: Wish, pod: OwnPod, ground: idleness.Ground) -> None:
        self._wish, self._pod, self._ground = wish, pod, ground
        self._objects, self._folder = places.at(wish.order["store"]), f"leaving/{wish.key}/"
        self._claim: HeldClaim = {"run": f"`{wish.flag}`", "owner": "the pod", "chips": None, "since": time.time()}
        self._used, self._rested, self._saved = time.monotonic(), 0.0, False
        self._said: Standing | None = None
        self._answered: str | None = None
        self._heard: dict[str, tuple[str, Standing]] = {}
        self._stuck: float | None = None
        self._told: set[str] = set()
        self._pace = _FASTEST

    def run(self) -> None:
        """Until the VM dies, or the wish is withdrawn."""
        slowest = min(_SLOWEST, max(self._wish.order["idle"] / 4, _FASTEST)) if self._wish.order["idle"] else _SLOWEST
        while True:
            try:
                self.step()
            except Dismissed as reason:
                return _log(str(reason))
            except (Refusal, Failure, OSError) as error:
                self._waits(str(error), odd=True)
            except Exception:  # a watcher that dies leaves a pod billing
                self._waits(f"Its watcher failed: {traceback.format_exc()}", odd=True)
            time.sleep(self._pace)
            self._pace = min(slowest, self._pace * 1.1)

    def step(self) -> None:
        standing = self._standing()
        if self._pod.number == 0:
            return self._lead(standing)
        self._say(standing)
        if not standing["why"] or standing["odd"]:
            self._follow(standing)
        return None

    def _standing(self) -> Standing:
        use, limit = idleness.look(self._ground), self._wish.order["idle"]
        if use["busy"] or self._wish.is_early():
            self._used, self._saved = time.monotonic(), False
            return _ready(use["busy"] or "It is starting.", odd=use["kind"] not in (None, *self._wish.expected))
        if min(use["quiet"], time.monotonic() - self._used) < limit:
            self._saved = False
            return _ready("It was used a short while ago.")
        if not self._saved:
            if lacking := idleness.unsaved(self._ground, _SENDING, self._wish.order["store"]):
                return _ready(lacking, odd=True)
            self._saved, self._pace = True, _FASTEST
        return _ready()

    def _busy(self) -> str | None:
        return idleness.look(self._ground, lambda held: held.get("since") == self._claim["since"])["busy"]

    def _last_look(self, claimed: bool) -> str | None:
        if not claimed:
            return "A run has just come."
        return self._busy() or idleness.unsaved(self._ground, _SENDING, self._wish.order["store"])

    def _say(self, standing: Standing) -> None:
        if standing != self._said:
            write_json(self._objects, f"{self._folder}workers/{self._pod.number}.json", standing)
            self._said = standing
            _log(standing["why"] or "Ready.")

    def _call(self) -> Call:
        return cast(Call, read_json(self._objects, f"{self._folder}call.json") or {})

    def _follow(self, standing: Standing) -> None:
        call = self._call()
        if call.get("dismissed"):
            raise Dismissed("The first worker has called it off.")
        if standing["why"] or call.get("until", 0) < time.time() or call["id"] == self._answered:
            return
        with idleness.claiming(self._ground, self._claim) as claimed:
            why = self._last_look(claimed)
            self._say(_ready(why, call=None if why else call["id"]))
            self._answered = call["id"]
            while not why and time.time() < call["until"]:
                time.sleep(1)
                with contextlib.suppress(Refusal):  # the first worker counts on these claims, whatever the store does
                    if self._call() != call:
                        return
                    if busy := self._busy():
                        self._say(_ready(busy))

    def _others(self) -> dict[int, Standing]:
        folder, silent = f"{self._folder}workers/", _ready("Its watcher has not reported.", odd=True)
        for name, listed in self._objects.list(folder, deep=False).items() if self._pod.size > 1 else ():
            if self._heard.get(name, ("",))[0] != listed.generation:
                told = {**silent, **(read_json(self._objects, folder + name) or {})}
                self._heard[name], self._pace = (listed.generation, cast(Standing, told)), _FASTEST
        return {n: self._heard.get(f"{n}.json", ("", silent))[1] for n in range(1, self._pod.size)}

    def _lead(self, own: Standing) -> None:
        standings = {0: own} if own["why"] and not own["odd"] else {0: own, **self._others()}
        if waiting := {number: each["why"] for number, each in standings.items() if each["why"]}:
            return self._waits(text.fold(waiting), odd=all(standings[number]["odd"] for number in waiting))
        if time.monotonic() < self._rested:
            return None
        try:
            obstacle = self._wish.obstacle()
        except Dismissed:
            write_json(self._objects, f"{self._folder}call.json", {"dismissed": True})
            raise
        if obstacle:
            self._rested = time.monotonic() + self._pace * 6
            return self._waits(obstacle, odd=True)
        with idleness.claiming(self._ground, self._claim) as claimed:
            if not self._last_look(claimed):
                self._act()
        self._saved = False
        return None

    def _act(self) -> None:
        call: Call = {"id": os.urandom(8).hex(), "until": time.time() + _HOLD}
        try:
            write_json(self._objects, f"{self._folder}call.json", call)
            if self._gather(call):
                self._delete(call)
        except (Refusal, Failure) as error:
            self._rested = time.monotonic() + _PATIENCE
            self._tell("pod_kept", f"could not delete itself, and is still billing. It will try again. {error}")
        write_json(self._objects, f"{self._folder}call.json", {})

    def _gather(self, call: Call) -> bool:
        """Whether all hold their claims. False if one has come into use."""
        deadline = time.monotonic() + _ANSWER_LIMIT
        while (others := self._others()) is not None and not any(each["why"] for each in others.values()):
            if not (silent := [number for number, each in others.items() if each["call"] != call["id"]]):
                return True
            if time.monotonic() > deadline:
                raise Refusal(f"No answer came from {text.workers(silent)}.")
            time.sleep(_FASTEST)
        return False

    def _delete(self, call: Call) -> None:
        """Whatever has to be said or arranged comes first, as this VM goes with the pod."""
        left = self._pod.prepare()
        self._told.clear()
        stored = f"Its runs are in {self._wish.order['store']}, or in stores of their own."
        self._tell("pod_deleted", f"is deleting itself, as {self._wish.because()}. {stored}{left}")
        if not self._gather(call) or self._busy() or time.time() > call["until"] - _HOLD / 2:
            return self._tell("pod_kept", "stays after all, as it has just come into use.")
        self._pod.delete()
        time.sleep(max(0.0, call["until"] - time.time()))
        return None

    def _waits(self, why: str, odd: bool) -> None:
        if not odd:
            self._stuck = None
        self._stuck = self._stuck or (time.monotonic() if odd else None)
        if self._pod.number == 0 and self._stuck and time.monotonic() - self._stuck >= _PATIENCE:
            self._tell("pod_kept", f"has not deleted itself, and is still billing.\n{why}")
        if why not in self._told:
            self._told.add(why)
            _log(why)

    def _tell(self, event: str, what: str) -> None:
        said = f"The pod {self._wish.order['pod']} {what}"
        if said not in self._told:
            self._told.add(said)
            _log(said)
            body = notice(event, self._wish.order["pod"], self._wish.reason, text.harmless(said))
            if (url := self._wish.notify()) and not posting.post(url, body):
                _log("The notice was not taken.")


def _log(line: str) -> None:
    with contextlib.suppress(OSError):
        print(time.strftime("%F %T"), line, flush=True)
