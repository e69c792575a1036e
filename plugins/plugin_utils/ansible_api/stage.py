"""Runs a role's step once for all the hosts that have enlisted for it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ..model.errors import PodplayError, explained
from ..model.pod import NoneChosen
from ..model.run import NoRun
from ..output import report
from . import every_pod, performing, roster, shares
from .performing import Outcome
from .play import Play
from .roll_call import RollCall, TaskResult
from .steps import STEPS, Reach
from .target import PlayTarget

_CUT_SHORT = {"failed": True, "msg": "The task that acted for this host was ended before it had a result."}
_NOTHING_RUN = {
    "changed": False,
    "skipped": True,
    "run": "",
    "exit_code": 0,
    "report": "Nothing was run.",
    "status": {"run": "", "state": "skipped", "cause": None, "workers": []},
}


class Stage:
    def __init__(self, play: Play, name: str, one_of_all: str | None = None) -> None:
        """With --all-pods there is a further one for each pod, whose name is `one_of_all`."""
        self._play, self._name, self._step, self._roll = play, name, STEPS[name], RollCall()
        self._me = play.first.name
        self._one_of_all = one_of_all
        # In a launch the steps share their claims and findings. Elsewhere each role stands alone.
        self._in_launch = bool(play.first.variables.get("__podplay_launch"))

    def result(self) -> TaskResult:
        if self._in_launch:
            return self._step_of_launch()
        if self._play.task.run_once:
            return self._for_all(set(self._play.batch))
        if self._alone():
            self._roll.dismiss([self._me])
            return self._for_each({self._me})[self._me]
        with self._roll.turn():
            if (left := self._roll.take(self._me)) is not None:
                return left
            present = self._call_the_roll()
            if not present:  # the launcher has no use for a result for each host
                return self._for_all(None if self._play.group else {self._me})
            self._roll.dismiss(present)
            self._roll.leave(dict.fromkeys(present, _CUT_SHORT))
            self._roll.leave(self._for_each(present | {self._me}))
            return self._roll.take(self._me) or _CUT_SHORT

    def _alone(self) -> bool:
        """Under a strategy that lets hosts run ahead of each other, each does its own part."""
        return self._step.reach is Reach.EACH and not (
            self._play.in_step or self._play.task.run_once or self._in_launch
        )

    def _call_the_roll(self) -> set[str]:
        self._play.enlisted = self._roll.enlisted()
        return set(self._play.enlisted)

    def _ready(self, present: set[str] | None) -> None:
        play = self._play
        if needs_inventory := self._step.reach is not Reach.HERE:
            play.require_parsed()
        if not play.in_step and not self._alone():
            raise PodplayError("This task takes a whole pod at once. Give its play `strategy: linear`.")
        if play.task.delegate_to not in (None, "localhost", "127.0.0.1"):
            raise PodplayError("podplay's roles act from the controller, so they cannot be delegated to another host.")
        if play.task.no_log or any(play.keywords(host).no_log for host in present or ()):
            report.silence()
        if (cloud := play.cloud) and needs_inventory and cloud["cached"] and not self._one_of_all:
            play.refresh()  # the pod may have been made again since, at other addresses
        if self._step.reach is Reach.CLOUD and cloud:
            is_worker = any(play.own_variable(host, "tpu_pod") for host in play.candidates())
            play.group = play.group if is_worker else "tpu"

    def _wanted(self) -> str | None:
        return self._one_of_all or self._play.first.settings.pod

    def _on_all_pods(self) -> bool:
        return not self._one_of_all and every_pod.is_asked(self._play, self._name)

    def _each_pod(self, present: Collection[str]) -> Iterator[tuple[str, Stage, set[str]]]:
        self._ready(set(self._play.enlisted))
        for pod, hosts in every_pod.in_turn(self._play, self._name, present):
            yield pod, Stage(self._play, self._name, pod), hosts

    def _target(self, present: set[str] | None, name: str | None = None) -> PlayTarget:
        play, only_those = self._play, self._step.reach in (Reach.EACH, Reach.ALL)
        # Our playbooks' localhost is present even where all the workers have failed in an earlier play.
        return PlayTarget(play, name or self._wanted(), None if play.group and not only_those else present, only_those)

    def _perform(self, target: PlayTarget, apart: bool = False) -> Outcome:
        playbook = self._roll.name
        launch = performing.resumed(target, playbook) if self._in_launch or self._name == "follow" else None
        goes_on = self._in_launch or self._name == "start"
        outcome = performing.perform(self._step, target, launch, apart, playbook if goes_on else None)
        if self._one_of_all and isinstance(outcome.problem, NoRun):
            report.say(str(outcome.problem))
            return Outcome(None, None)
        if outcome.problem and not (apart and isinstance(outcome.problem, NoneChosen) and not self._play.group):
            report.failure(outcome.problem)
        return outcome

    def _once(self, present: set[str] | None) -> tuple[Outcome, dict[str, int]]:
        """For one pod as a whole. Returns its hosts' numbers too."""
        try:
            self._ready(present)
            target = self._target(present)
        except Exception as error:
            report.failure(problem := explained(error))
            return Outcome(None, problem), {}
        numbers = _numbers(target)
        return self._perform(target), numbers

    def _for_all(self, present: set[str] | None) -> TaskResult:
        if self._name == "follow" and not self._play.first.get("podplay_started")["run"]:
            return _NOTHING_RUN
        if self._on_all_pods():
            pods = self._each_pod(self._play.allowed() if present is None or self._play.group else present)
            return every_pod.merged({pod: stage._for_all(hosts) for pod, stage, hosts in pods})
        return shares.with_verdict(shares.whole(self._once(present)[0]), None)

    def _for_each(self, present: set[str]) -> dict[str, TaskResult]:
        if self._name == "follow" and not self._play.first.get("podplay_started")["run"]:
            return dict.fromkeys(present, _NOTHING_RUN)
        if self._on_all_pods():
            return self._for_each_pod(present)
        if self._step.reach is Reach.EACH:
            return self._for_each_part(present)
        outcome, numbers = self._once(present)
        result, concerned = shares.whole(outcome), shares.concerned(present, numbers)
        if result.get("follow"):
            self._roll.enlist({host: self._play.keywords(host) for host in concerned})
        return {
            host: shares.with_verdict(result, numbers.get(host)) if host in concerned else shares.aside(result)
            for host in present
        }

    def _for_each_pod(self, present: set[str]) -> dict[str, TaskResult]:
        results = dict.fromkeys(present, shares.aside({}))
        try:
            for _, stage, hosts in self._each_pod(present):
                results.update(stage._for_each(hosts))
        except Exception as error:
            report.failure(problem := explained(error))
            return dict.fromkeys(present, shares.failure(problem))
        return results

    def _for_each_part(self, present: set[str]) -> dict[str, TaskResult]:
        try:
            self._ready(present)
            parts = list(self._parts(present))
        except Exception as error:
            report.failure(problem := explained(error))
            concerned = shares.concerned(present, _numbers(PlayTarget(self._play, None, present)))
            return {host: shares.failure(problem) if host in concerned else shares.aside({}) for host in present}
        results = dict.fromkeys(present, shares.aside({}))
        for target, hosts in parts:
            numbers, outcome = _numbers(target), self._perform(target, apart=True)
            if isinstance(outcome.problem, NoneChosen) and not self._play.group:
                continue  # podplay_worker names others than these
            results.update({host: shares.own(outcome, numbers[host]) for host in hosts})
        return results

    def _parts(self, present: set[str]) -> Iterator[tuple[PlayTarget, list[str]]]:
        """The hosts that can be served together: of one pod, with the same settings, and no more than `throttle`."""
        play, wanted = self._play, self._wanted()
        pods = dict([roster.choose(play, wanted, present)]) if play.group or wanted else roster.pods(play)
        for pod, hosts in pods.items():
            alike: dict[str, list[str]] = {}
            for host in filter(present.__contains__, hosts):
                view = play.view(host)
                shape = [
                    play.keywords(host).check_mode,
                    *(getattr(view.settings, name) for name in self._step.shaped_by),
                ]
                alike.setdefault(repr(shape), []).append(host)
            for some in alike.values():
                most = play.task.throttle or len(some)
                for start in range(0, len(some), most):
                    yield self._target(set(some[start : start + most]), pod), some[start : start + most]

    def _step_of_launch(self) -> TaskResult:
        """It runs once. A failure here would fail every host of the play, so it is left for the hosts' own last task."""
        if self._roll.over:
            return _NOTHING_RUN if self._name == "follow" else {"changed": False, "skipped": True}
        present = self._call_the_roll()
        outcome, numbers = self._once(present or None)
        result = shares.with_verdict(shares.whole(outcome), None)
        self._roll.over = bool(outcome.problem or result.get("finished"))
        if not present:
            return result
        concerned = shares.concerned(present, numbers)
        for host in concerned:
            share = shares.own(outcome, numbers[host]) if host in numbers else result
            self._roll.leave({host: shares.added(self._roll.take(host), shares.with_verdict(share, numbers.get(host)))})
        self._roll.leave(dict.fromkeys(present - concerned, shares.aside({})))
        if outcome.problem:
            return {"changed": False, "skipped": True, "skip_reason": "It failed, as the hosts' results say."}
        return {**result, "changed": False, "deferred": True}


def _numbers(target: PlayTarget) -> dict[str, int]:
    if target.described:
        return {worker.name: worker.number for worker in target.described.workers}
    try:
        return {host: number for number, host in target.hosts()[1].items()}
    except PodplayError:  # the step itself says why, if it needs them
        return {}


def outcome_of_launch(variables: Mapping[str, Any]) -> TaskResult:
    roll, host = RollCall(), variables["inventory_hostname"]
    with roll.turn():
        performing.abandon(roll.name)
        roll.dismiss([host])
        result = roll.take(host)
    if result is not None:
        return result
    if set(variables["ansible_run_tags"]) != {"all"} or variables["ansible_skip_tags"]:
        tags = "podplay_plan, podplay_uv, podplay_checkout, podplay_venv and podplay_job"
        return {"changed": False, "skipped": True, "warnings": [f"No step of podplay's ran. Its tags are {tags}."]}
    return shares.failure(PodplayError("A launch needs the whole pod, and `when` has left out its first worker."))
