"""Accounts for the time of pods: what runs have used, and what stood idle. Pure."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ...module_utils.diagnosis.status import Status
from ...module_utils.protocol.job import Job, PodFacts
from . import accelerators
from .cloud import PodInfo, timestamp
from .errors import PodplayError, suggestion
from .pod import Pod

if TYPE_CHECKING:
    from ...module_utils.store.audit import Event

GROUPS = ("owner", "pod", "project", "outcome", "label")
_TIERS = ("on-demand", "spot", "preemptible", "reserved", "flex-start")
_UNKNOWN: PodFacts = {"accelerator_type": None, "tier": None, "chips": None, "labels": {}, "created": None}


def facts_of_cloud_pod(pod: PodInfo) -> PodFacts:
    shape = accelerators.known(pod["accelerator_type"], pod["topology"])
    return {
        "accelerator_type": pod["accelerator_type"],
        "tier": pod["tier"],
        "chips": shape.chips * pod["slices"] if shape else None,
        "labels": pod["labels"],
        "created": timestamp(pod["created"]) if pod["created"] else None,
    }


def facts_of(pod: Pod, chips_per_worker: int | None) -> PodFacts | None:
    if pod.cloud:
        return facts_of_cloud_pod(pod.cloud["pod"])
    chips = chips_per_worker and chips_per_worker * pod.size
    return None if pod.practice else {**_UNKNOWN, "accelerator_type": pod.accelerator_type, "chips": chips}


class Span(NamedTuple):
    """A stretch of time on a pod: an attempt of a run, or with no `job` the pod's own life."""

    begin: float
    end: float
    chips: float
    pod: str
    facts: PodFacts
    job: Job | None = None
    outcome: str = ""

    def within(self, since: float, until: float) -> Span:
        return self._replace(begin=min(max(self.begin, since), until), end=max(min(self.end, until), since))

    @property
    def hours(self) -> float:
        return max(0.0, self.end - self.begin) / 3600

    def key(self, group: str) -> str | None:
        """Returns what the span counts under. None is for idle time, which has no owner, project or outcome."""
        labels = {**self.facts["labels"], **(self.job["labels"] if self.job else {})}
        if group.startswith("label:"):
            return labels.get(group.removeprefix("label:"), "")
        if group == "label":
            return ",".join(f"{key}={value}" for key, value in sorted(labels.items()) if not key.startswith("podplay-"))
        if group == "pod" or not self.job:
            return self.pod if group == "pod" else None
        project = self.job["code"]["project"].rpartition("-")[0]
        return {"owner": self.job["owner"], "project": project, "outcome": self.outcome}[group]


def check_groups(groups: Sequence[str]) -> None:
    if not groups or len(set(groups)) < len(groups):
        raise PodplayError("--by needs one or more groups, each named once, such as owner,pod.")
    for group in groups:
        if group not in GROUPS and not (group.startswith("label:") and group.removeprefix("label:")):
            raise PodplayError(
                f"--by takes {', '.join(GROUPS)} or label:KEY, not {group!r}.{suggestion(group, GROUPS)}"
            )


def attempts(job: Job, status: Status) -> Iterator[Span]:
    """Yields the attempts of a run whose time is known. Each attempt's figures include those before it."""
    times = [(each["created"], each["time"]) for each in job["earlier"]] + [(job["created"], status.get("time"))]
    seconds_before = hours_before = 0.0
    for created, spent in times:
        if spent:
            seconds, chip_hours = spent["seconds"] - spent["shares"]["queue"], spent["chip_hours"] or 0.0
            begin = spent["until"] - (seconds - seconds_before)
            begin = max(begin, created) if seconds_before else begin  # the wait for a new pod used no chips
            if (length := spent["until"] - begin) > 0:
                chips = (chip_hours - hours_before) * 3600 / length
                yield Span(begin, spent["until"], chips, job["pod"], job["pod_facts"] or _UNKNOWN, job, status["state"])
            seconds_before, hours_before = seconds, chip_hours


class Sign(NamedTuple):
    """A moment at which a pod was made, was seen to be there, or went."""

    time: float
    kind: Literal["made", "seen", "went"]
    pod: str
    facts: PodFacts | None


def signs_at(when: float, pod: str, facts: PodFacts | None) -> list[Sign]:
    made = [Sign(facts["created"], "made", pod, facts)] if facts and facts["created"] else []
    return [*made, Sign(when, "seen", pod, facts)] if facts else []


def signs_of_run(job: Job, status: Status) -> list[Sign]:
    spans = list(attempts(job, status))
    signs = [sign for span in spans for when in span[:2] for sign in signs_at(when, job["pod"], job["pod_facts"])]
    ends = [(each["kind"], each["time"]) for each in job["earlier"]]
    ends.append((status["cause"]["kind"] if status["cause"] else "", status.get("time")))
    return signs + [
        Sign(spent["until"], "went", job["pod"], None) for kind, spent in ends if spent and kind == "preempted"
    ]


def signs_of_event(event: Event) -> list[Sign]:
    facts, is_alive = event.get("facts"), event.get("state", "READY") == "READY"
    if event["action"] == "made":
        return signs_at(event["time"], event["pod"], facts)
    # When a dead pod died is unknown, so it counts until its last sign of life.
    made = [sign for sign in signs_at(event["time"], event["pod"], facts) if is_alive or sign.kind == "made"]
    return [*made, Sign(event["time"], "went", event["pod"], None)] if is_alive else made


def lives(signs: Iterable[Sign]) -> list[Span]:
    """Returns the times for which pods are known to have been there. One whose end nobody saw lasts until its last sign."""
    ended: list[Span] = []
    current: dict[str, Span] = {}
    for when, kind, pod, facts in sorted(signs, key=lambda sign: sign[:2]):
        if kind == "made" and pod in current and when > current[pod].begin:
            ended.append(current.pop(pod))
        if pod in current:
            current[pod] = current[pod]._replace(end=when)
        elif facts:
            current[pod] = Span(when, when, facts["chips"] or 0, pod, facts)
        if kind == "went" and pod in current:
            ended.append(current.pop(pod))
    return [*ended, *current.values()]


def idle_parts(life: Span, used: Sequence[Span]) -> tuple[float, float]:
    """Returns the hours of a pod's life in which nothing ran, and its chip-hours that no run had."""
    inside = sorted((span.within(life.begin, life.end) for span in used), key=lambda span: span.begin)
    idle, reached = 0.0, life.begin
    for span in inside:
        idle, reached = idle + max(0.0, span.begin - reached), max(reached, span.end)
    chip_hours = life.hours * life.chips - sum(span.hours * span.chips for span in inside)
    return (idle + life.end - reached) / 3600, max(0.0, chip_hours)


class Prices:
    """The price of a chip-hour, by a pod's type or its generation, and then by its tier."""

    def __init__(self, written: Mapping[str, Any]) -> None:
        self._prices: dict[tuple[str, str], float] = {}
        self.missing: set[str] = set()
        for kind, tiers in written.items():
            if not isinstance(tiers, Mapping):
                raise PodplayError(
                    f"podplay_prices needs a price for each tier of {kind}, as in `{kind}: {{spot: 0.5}}`."
                )
            for tier, price in tiers.items():
                if (name := str(tier).replace("_", "-")) not in _TIERS:
                    raise PodplayError(f"podplay_prices has no tier {tier!r}. There are {', '.join(_TIERS)}.")
                self._prices[_normal(str(kind)), name] = _price(price, f"{kind} {tier}")

    def of(self, facts: PodFacts) -> float | None:
        kind, tier = _normal(facts["accelerator_type"] or "an unknown type"), facts["tier"] or "on-demand"
        price = self._prices.get((kind, tier), self._prices.get((kind.partition("-")[0], tier)))
        if price is None:
            self.missing.add(f"{kind} {tier}")
        return price


def _normal(kind: str) -> str:
    return kind.lower().replace("v5litepod", "v5e")


def _price(given: object, of: str) -> float:
    try:
        price = float(str(given))
    except ValueError:
        price = math.nan
    if not 0 <= price < math.inf:
        raise PodplayError(f"The price of {of} in podplay_prices must be a plain number such as 1.20, not {given!r}.")
    return price
