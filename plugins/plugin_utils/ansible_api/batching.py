"""Carries out one step for some hosts: pod by pod, and together where their settings allow."""

from __future__ import annotations

import contextlib
import functools
import zlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ..cloud import factory
from ..cloud.interface import Listing
from ..model.cloud import LEFT_OVER, Location, unique_names
from ..model.errors import Exit, PodplayError, explained
from ..model.pod import NoneChosen
from ..model.run import NoRun
from ..output import report
from ..transport import parallel
from . import environment, host_map, host_results, inventory, steps
from .play import Play
from .steps import STEPS, Outcome, Reach
from .target import PlayTarget
from .task_barrier import TaskBarrier, TaskResult

_FOR_ALL_PODS = ("status", "doctor", "exec", "prune", "drain", "undrain")
_OF_A_RUN = ("status", "logs", "wait", "collect", "cancel")
_ON_EACH_POD = ("start", "follow", "drain", "undrain", *_OF_A_RUN)  # of a user's play, side by side
_CUT_SHORT = {"failed": True, "msg": "The task that acted for this host was ended before it had a result."}
_TAGS = ("podplay_plan", "podplay_uv", "podplay_checkout", "podplay_venv", "podplay_job")


def _is_for_all_pods(play: Play, step: str) -> bool:
    return step in _FOR_ALL_PODS and play.lead().settings.all_pods


class _Round:
    """One pass of a step over every pod. A pod that has no hosts in the inventory counts as a failure."""

    def __init__(self, play: Play, step: str) -> None:
        self._play, self._step = play, step
        self.failures: dict[str, TaskResult] = {}  # of the pods and zones that were passed over

    def pods(self, present: Collection[str]) -> Iterator[tuple[str, Location, set[str]]]:
        """Yields each pod's name, the pod and its present hosts. What is reported meanwhile goes under that name."""
        play, settings = self._play, self._play.lead().settings
        if self._step == "status" and settings.run:
            raise PodplayError(f"The run {settings.run} is on one pod. Name the run or give --all-pods, not both.")
        pods = {pod: set(hosts) & set(present) for pod, hosts in sorted(host_map.pods(play).items())}
        listing = self._unlisted(pods)
        names = unique_names([*pods, *map(Location.of, listing.pods)])
        passed_over = self._passed_over(listing, names)
        if not (any(pods.values()) or passed_over):
            host_map.choose(play, None, present)  # which says why
        documents = {}
        for pod, hosts in pods.items():
            if hosts:
                report.send(pod=pod.name)
                with report.section(names[pod], heading=not settings.json) as section:
                    yield names[pod], pod, hosts
                documents[names[pod]] = {"result": section.result, "error": section.error}
        for name, (pod_name, problem) in passed_over.items():
            report.send(pod=pod_name)
            with report.section(name, heading=not settings.json) as section:
                report.failure(problem)
            documents[name] = {"result": None, "error": section.error}
            self.failures[name] = {"changed": False, **host_results.failure(problem)}
        if listing.silent:
            report.failure(problem := listing.unanswered())
            self.failures[", ".join(listing.silent)] = {"changed": False, **host_results.failure(problem)}
        if settings.json:
            report.result(documents)

    def _unlisted(self, pods: Collection[Location]) -> Listing:
        """Asks the cloud for the selected pods that have no hosts. The inventory has not seen the pods with no nodes."""
        facts = self._play.cloud
        if not facts or any(not pod.zone for pod in pods if pod.name in {seen["name"] for seen in facts["pods"]}):
            return Listing([], [])  # a worker that knows its own pod from its metadata needs no rights in the API
        options, listed = facts["options"], {host_map.pod_of(self._play, host) for host in self._play.inventory.hosts}
        try:
            provider = factory.cloud(facts["api"], options["pods"] or [])
            found = provider.pods(factory.projects(options), factory.zones(options["zones"]), waiting=True)
        except PodplayError as error:
            report.warn(f"Pods that are not READY cannot be listed, and are left out. {error}")
            return Listing([], [])
        selected = [pod for pod in found.pods if inventory.is_selected(pod, options) and pod["state"] != LEFT_OVER]
        unlisted = [pod for pod in selected if Location.of(pod) not in listed]
        if self._play.group and "ansible_limit" not in self._play.first.variables:
            return Listing(unlisted, found.silent)
        for pod in unlisted:  # --limit or the play's `hosts` has chosen the pods
            report.warn(f"The pod {pod['name']} in {pod['zone']} is {pod['state']}, and is left out.")
        return Listing([], [])

    def _passed_over(self, listing: Listing, names: Mapping[Location, str]) -> dict[str, tuple[str, PodplayError]]:
        found = {}
        for pod in listing.pods:
            lacking = f"The inventory lacks the pod {pod['name']}. Sync it, or check its `states`.", Exit.NOT_STARTED
            why = lacking if pod["state"] == "READY" else host_map.not_ready(pod["name"], pod["state"])
            found[names[Location.of(pod)]] = pod["name"], PodplayError(*why)
        return dict(sorted(found.items()))


def _merged(results: Mapping[str, TaskResult]) -> TaskResult:
    """Merges the pods' results into one, for a task that runs once."""
    total: TaskResult = {"changed": any(each["changed"] for each in results.values()), "pods": results}
    if failed := {pod: each for pod, each in results.items() if each.get("failed")}:
        message = "\n".join(f"{pod}: {each['msg']}" for pod, each in failed.items())
        total.update(failed=True, msg=message, exit_code=next(iter(failed.values()))["exit_code"])
    return total


class StepRunner:
    def __init__(self, play: Play, name: str, pod: Location | str | None = None) -> None:
        """If the hosts belong to several pods, a further StepRunner is made for each, with `pod` set."""
        self._play, self._name, self._step, self._pod = play, name, STEPS[name], pod
        self._round = _Round(play, name)

    def for_all(self, present: set[str] | None) -> TaskResult:
        """Runs the step and returns one result. A `present` of None stands for all the hosts that --limit allows."""
        if self._nothing_to_follow():
            return host_results.NOTHING_RUN
        if not self._pod and _is_for_all_pods(self._play, self._name):
            pods = self._pods(self._play.allowed() if present is None or self._play.group else present)
            results = {pod: runner.for_all(hosts) for pod, runner, hosts in pods}
            return _merged({**results, **self._round.failures})
        return host_results.with_verdict(host_results.whole(self.once(present)[0]), None)

    def for_each(self, present: set[str]) -> dict[str, TaskResult]:
        if self._nothing_to_follow():
            return dict.fromkeys(present, host_results.NOTHING_RUN)
        results = dict.fromkeys(present, host_results.aside({}))
        try:
            if pods := self._side_by_side(present):
                for some in parallel.each([functools.partial(self._on, pod, hosts) for pod, hosts in pods.items()]):
                    results.update(some)
                return results
            if not self._pod and (_is_for_all_pods(self._play, self._name) or len(self._named(present)) > 1):
                for _, runner, hosts in self._pods(present):
                    results.update(runner.for_each(hosts))
                if self._round.failures:
                    results["localhost"] = _merged(self._round.failures)
                return results
            if self._step.reach is Reach.EACH:
                return {**results, **self._in_parts(present)}
        except Exception as error:
            report.failure(problem := explained(error))
            concerned = host_results.concerned(present, _numbers(PlayTarget(self._play, self._pod, present)))
            return {**results, **dict.fromkeys(concerned, host_results.failure(problem))}
        outcome, numbers = self.once(present)
        result, concerned = host_results.whole(outcome), host_results.concerned(present, numbers)
        return {
            host: host_results.with_verdict(result, numbers.get(host))
            if host in concerned
            else host_results.aside(result)
            for host in present
        }

    def _side_by_side(self, present: set[str]) -> dict[Location, set[str]]:
        """Returns the present hosts by pod, if the step is to be taken on several pods at once."""
        play, settings = self._play, self._play.first.settings
        if self._pod or play.group or self._name not in _ON_EACH_POD or settings.run or settings.all_pods:
            return {}
        self._note_own_pods()
        pods = {pod: set(hosts) & present - environment.CONTROLLER for pod, hosts in host_map.pods(play).items()}
        pods = {pod: hosts for pod, hosts in pods.items() if hosts}
        # A host with no tpu_pod may be no worker at all, and one whose podplay_pod names another pod only stands by.
        is_each_meant = all(
            pod.name != host_map.PLAIN and play.view(min(hosts)).settings.pod in (None, pod.name)
            for pod, hosts in pods.items()
        )
        if len(pods) < 2 or not is_each_meant:
            return {}
        self._ready(present)
        return pods

    def _on(self, pod: Location, hosts: set[str]) -> dict[str, TaskResult]:
        report.begin_lines_with(f"{pod.name}: ")
        self._play.first = self._play.view(min(hosts))
        return StepRunner(self._play, self._name, pod).for_each(hosts)

    def once(self, present: set[str] | None) -> tuple[Outcome, dict[str, int]]:
        """Runs the step for one pod as a whole. Returns the outcome, and each host's worker number."""
        with contextlib.ExitStack() as stack:
            return self._once(present, stack)

    def _once(self, present: set[str] | None, stack: contextlib.ExitStack) -> tuple[Outcome, dict[str, int]]:
        try:
            if not self._pod:
                self._note_own_pods()
            stack.enter_context(environment.for_step(self._play, self._step.reach, present))
            self._ready(present)
            target = self._target(present, self._wanted())
            launched = self._own_launch(target)
        except Exception as error:
            report.failure(problem := explained(error))
            return Outcome(None, problem), {}
        numbers = _numbers(target)
        if launched.get("run"):
            target.settings.override({"run": launched["run"]})
        elif launched.get("failed") and self._name == "cancel":
            report.say("The role `job` started no run, so none is cancelled. To end another, set podplay_run.")
            return Outcome(None, None), numbers
        return self._perform(target), numbers

    def _note_own_pods(self) -> None:
        """Records the play's cloud pods. Call it before the inventory is read again, which drops a preempted pod's hosts."""
        play = self._play
        if not play.group:
            allowed = play.allowed()
            play.own_pods = [pod for pod, hosts in host_map.pods(play).items() if pod.zone and allowed & set(hosts)]

    def _own_launch(self, target: PlayTarget) -> Mapping[str, Any]:
        """Returns what the role `job` registered, if the step needs a run and names none. The latest may be another play's."""
        play = self._play
        if self._name not in _OF_A_RUN or play.group or target.settings.run:
            return {}
        launched: Mapping[str, Any] = play.first.get("podplay_started") or {}
        is_its_pod = len(host_map.pods(play)) == 1 or play.first.name in _numbers(target)
        return launched if launched and not launched.get("skipped") and is_its_pod else {}

    def _nothing_to_follow(self) -> bool:
        return self._name == "follow" and not self._play.first.get("podplay_started")["run"]

    def _ready(self, present: Collection[str] | None) -> None:
        play = self._play
        if needs_inventory := self._step.reach is not Reach.HERE:
            play.require_parsed()
        if not play.in_step and (self._step.reach is not Reach.EACH or play.task.run_once):
            raise PodplayError("This task takes a whole pod at once. Give its play `strategy: linear`.")
        if play.task.delegate_to not in (None, "localhost", "127.0.0.1"):
            raise PodplayError("podplay's roles act from the controller, so they cannot be delegated to another host.")
        if play.task.no_log or any(play.keywords(host).no_log for host in present or ()):
            report.silence()
        if (cloud := play.cloud) and needs_inventory and cloud["cached"] and not self._pod:
            play.refresh()  # the pod may have been made again since, at other addresses
        if self._step.reach is Reach.CLOUD and cloud:
            is_worker = any(play.own_variable(host, "tpu_pod") for host in play.candidates())
            play.group = play.group if is_worker else "tpu"

    def _wanted(self) -> Location | str | None:
        return self._pod or self._play.lead().settings.pod

    def _named(self, present: Collection[str]) -> dict[str | None, set[str]]:
        """Groups the hosts by their `podplay_pod`. Our own playbooks take one pod, and get no groups."""
        named: dict[str | None, set[str]] = {}
        for host in () if self._play.group else present:
            named.setdefault(self._play.view(host).settings.pod, set()).add(host)
        return named

    def _pods(self, present: Collection[str]) -> Iterator[tuple[str, StepRunner, set[str]]]:
        play, named = self._play, self._named(present)
        self._note_own_pods()
        self._ready(play.registered)
        pods: Iterator[tuple[str, Location | str, set[str]]]
        if _is_for_all_pods(play, self._name):
            pods = self._round.pods(present)
        elif self._name == "start" or None in named:
            which = ", ".join(sorted(name or "none" for name in named))
            raise PodplayError(f"The hosts differ in podplay_pod ({which}). Give each pod a play of its own.")
        else:
            pods = ((str(name), str(name), hosts) for name, hosts in named.items())
        for name, pod, hosts in pods:
            yield name, StepRunner(play, self._name, pod), hosts

    def _target(self, present: set[str] | None, pod: Location | str | None) -> PlayTarget:
        play, only_those = self._play, self._step.reach in (Reach.EACH, Reach.ALL)
        # Our playbooks' localhost is present even where all the workers have failed in an earlier play.
        return PlayTarget(play, pod, None if play.group and not only_those else present, only_those)

    def _perform(self, target: PlayTarget, apart: bool = False) -> Outcome:
        play, playbook, launch = self._play, "", None
        if play.in_launch:
            playbook = TaskBarrier().name
        elif self._name in ("start", "follow") and not play.given:  # each pod of a play has a launch of its own
            playbook = f"{TaskBarrier().name}-{zlib.crc32(min(_numbers(target), default='').encode()):08x}"
        if play.in_launch or self._name == "follow":
            launch = steps.resumed(target, playbook)
        elif playbook:
            steps.abandon(playbook)  # an earlier one whose `follow` was skipped
        goes_on = play.in_launch or (playbook and self._name == "start")
        outcome = steps.perform(self._step, target, launch, apart, playbook if goes_on else None)
        if isinstance(outcome.problem, NoRun) and _is_for_all_pods(play, self._name):
            report.say(str(outcome.problem))
            return Outcome(None, None)
        if outcome.problem and not (apart and isinstance(outcome.problem, NoneChosen) and not play.group):
            report.failure(outcome.problem)
        return outcome

    def _in_parts(self, present: set[str]) -> dict[str, TaskResult]:
        self._ready(present)
        results = {}
        for target, hosts in list(self._parts(present)):
            numbers, outcome = _numbers(target), self._perform(target, apart=True)
            if isinstance(outcome.problem, NoneChosen) and not self._play.group:
                continue  # podplay_worker names others than these
            results.update({host: host_results.own(outcome, numbers.get(host, -1)) for host in hosts})
        return results

    def _parts(self, present: set[str]) -> Iterator[tuple[PlayTarget, list[str]]]:
        """Yields the hosts that can be served together: of one pod, with equal settings, and no more than `throttle`."""
        play, wanted = self._play, self._wanted()
        pods = dict([host_map.choose(play, wanted, present)]) if play.group or wanted else host_map.pods(play)
        for pod, hosts in pods.items():
            alike: dict[str, list[str]] = {}
            for host in filter(present.__contains__, hosts):
                own = [getattr(play.view(host).settings, name) for name in ("dry_run", *self._step.shaped_by)]
                alike.setdefault(repr([play.keywords(host).check_mode, *own]), []).append(host)
            for some in alike.values():
                most = play.task.throttle or len(some)
                for start in range(0, len(some), most):
                    yield self._target(set(some[start : start + most]), pod), some[start : start + most]


def _numbers(target: PlayTarget) -> dict[str, int]:
    if target.described:
        return {worker.name: worker.number for worker in target.described.workers}
    try:
        return {host: number for number, host in target.hosts()[1].items()}
    except PodplayError:  # the step itself says why, if it needs them
        return {}


def role_step(play: Play, name: str) -> TaskResult:
    """Returns this host's result of a step. The first host to get here runs the step for all that have registered."""
    me, barrier, runner = play.first.name, TaskBarrier(), StepRunner(play, name)
    has_parts = STEPS[name].reach is Reach.EACH
    if play.task.run_once:
        return runner.for_all({me} if has_parts and play.first.settings.worker == "all" else set(play.batch))
    if has_parts and not play.in_step:  # each host goes at its own pace
        barrier.dismiss([me])
        return runner.for_each({me})[me]
    with barrier.locked():
        if (left := barrier.take(me)) is not None:
            return left
        play.registered = barrier.registered()
        if not (present := set(play.registered)):  # the launcher has no use for a result for each host
            return runner.for_all(None if play.group else {me})
        barrier.dismiss(present)
        barrier.leave(dict.fromkeys(present, _CUT_SHORT))
        results = runner.for_each(present | {me})
        barrier.leave(results)
        barrier.register({host: play.keywords(host) for host, each in results.items() if each.get("follow")})
        return barrier.take(me) or _CUT_SHORT


def _present(play: Play) -> set[str]:
    """Returns the hosts that take part. None has to register: here they differ in no keyword but an import_playbook's `when`."""
    if play.first.variables.get("__podplay_quick"):  # the launcher has no use for a result for each host
        return set()
    return {host for host in play.batch if not play.task.when or play.view(host).meets_conditions()}


def launch_step(play: Play, name: str) -> TaskResult:
    """Runs one step. A failure here would fail every host of the play, so it is left for each host's own last task."""
    barrier = TaskBarrier()
    if barrier.over:
        return host_results.NOTHING_RUN if name == "follow" else {"changed": False, "skipped": True}
    present = _present(play)
    outcome, numbers = StepRunner(play, name).once(present or None)
    result = host_results.with_verdict(host_results.whole(outcome), None)
    barrier.over = bool(outcome.problem or result.get("finished"))
    if not present:
        if result.get("detached") and result.get("run") and play.first.variables.get("__podplay_quick"):
            report.release_launcher()
        return result
    concerned = host_results.concerned(present, numbers)
    for host in concerned:
        share = host_results.own(outcome, numbers[host]) if host in numbers else result
        barrier.leave(
            {host: host_results.added(barrier.take(host), host_results.with_verdict(share, numbers.get(host)))}
        )
    barrier.leave(dict.fromkeys(present - concerned, host_results.aside({})))
    if outcome.problem:
        return {"changed": False, "skipped": True, "skip_reason": "The step failed. Each host's result says how."}
    return {**result, "changed": False, "deferred": True}


def launch_result(variables: Mapping[str, Any]) -> TaskResult:
    barrier, host = TaskBarrier(), variables["inventory_hostname"]
    with barrier.locked():
        steps.abandon(barrier.name)
        barrier.over = False  # another launch may follow
        result = barrier.take(host)
    if result is not None:
        return result
    if not {"all", *_TAGS} & set(variables["ansible_run_tags"]) or set(_TAGS) <= set(variables["ansible_skip_tags"]):
        warning = f"The chosen tags skipped every step of podplay. Its tags are {', '.join(_TAGS)}."
        return {"changed": False, "skipped": True, "warnings": [warning]}
    return host_results.failure(PodplayError("A launch needs the whole pod, and `when` has left out its first worker."))
