"""Checks a pod from the credentials up, and gives the remedy for each thing that is wrong."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any, cast

from ...module_utils.protocol import calls
from ...module_utils.protocol.wire import Json
from ..context import Context
from ..model import text
from ..model.errors import Exit, PodplayError
from ..model.pod import Worker
from ..output import report
from ..runs import Run
from ..transport.fleet import unreachable_text
from . import attach, plan, start

_MOST_SKEW = 5.0
_ALL_PAIRS = 16  # in a larger pod each worker tries worker 0 and its neighbours


class _Findings:
    def __init__(self, shown: bool) -> None:
        self.checks: list[Json] = []
        self._shown = shown

    def add(self, name: str, state: str, detail: str, remedy: str = "") -> None:
        self.checks.append({"check": name, "state": state, "detail": detail, "remedy": remedy})
        if self._shown:
            said = " ".join(f"{detail} {remedy}".split())
            report.output(f"{'FAILED' if state == 'failed' else state:<8}{name:<13}{said}")

    def judge(self, name: str, wrong: Mapping[int, str], fine: str, remedy: str) -> None:
        if wrong:
            self.add(name, "failed", text.fold(wrong).replace("\n", "; ").rstrip(".") + ".", remedy)
        else:
            self.add(name, "ok", fine)


def examine(context: Context) -> Json:
    context.play.require_workers()
    findings = _Findings(shown=not context.settings.json)
    if context.play.cloud and context.has_workers() and (context.pod.cloud or {}).get("from_metadata"):
        findings.add("API", "skipped", "This machine is a worker, and knows its pod from its metadata.")
    elif context.play.cloud:  # or the inventory would have failed, and said why
        findings.add("credentials", "ok", "They were accepted.")
        findings.add("API", "ok", "It lists pods.")
    code = Exit.FAILED
    try:
        _pod(context, findings)
    except PodplayError as error:
        findings.add("pod", "failed", str(error))
    else:
        code = _workers(context, findings)
    failed = [check["check"] for check in findings.checks if check["state"] == "failed"]
    if context.settings.collective and failed:
        findings.add("collective", "skipped", "Mend the rest first.")
    elif context.settings.collective and not context.pretend and not _collective(context, findings):
        failed.append("collective")
    if context.settings.json:
        report.result(findings.checks)
    if failed:
        raise PodplayError(f"Failed: {', '.join(failed)}.", code)
    return {"checks": findings.checks}


def _pod(context: Context, findings: _Findings) -> None:
    pod = context.pod
    if pod.cloud and (health := pod.cloud["pod"].get("health")):
        findings.add(
            "pod", "failed", f"{pod.name} is READY, but its health is {health}.", "Wait, or `podplay down` and `up`."
        )
    else:
        kind = "is READY" if pod.cloud else "is the practice pod" if pod.practice else "is a list of hosts"
        findings.add("pod", "ok", f"{pod.name} {kind}, with {pod.size} workers.")
    context.fleet.call(calls.HELLO, {})  # the first contact with a cloud pod can fail as a whole


def _workers(context: Context, findings: _Findings) -> Exit:
    fleet, settings, pod = context.fleet, context.settings, context.pod
    port = lambda worker: {"port": settings.channel_port if worker.number == 0 else 0}  # noqa: E731
    replies = fleet.call(cast("calls.Call[Any, Any, Any]", calls.EXAMINE), port)
    seen = replies.values
    if replies.unreachable:
        findings.add("SSH", "failed", unreachable_text(replies.unreachable))
    elif pod.practice and not replies.refusals:
        findings.add("SSH", "skipped", "The practice pod needs none.")
    else:
        findings.judge("SSH", replies.refusals, "Every worker answers.", "")
    if not seen:
        return Exit.UNREACHABLE
    present = [worker for worker in fleet.workers if worker.number in seen]
    versions = ", ".join(sorted({each["python"] for each in seen.values()}))
    no_git = {number: "git is missing" for number, each in seen.items() if not each["git"]}
    findings.judge("Python", no_git, f"Python {versions}, and git.", "Install it, for instance with podplay_apt.")
    _ports(context, findings, present, seen)
    low = {number: f"{each['free']} MB are free" for number, each in seen.items() if each["free"] < settings.min_disk}
    room = text.size(min(each["free"] for each in seen.values()) * 1e6)
    findings.judge("disk", low, f"At least {room} are free.", "`podplay prune` makes room.")
    if pod.platform == "tpu":
        _chips(context, findings, seen)
    else:
        findings.add("chips", "skipped", f"The platform is {pod.platform}.")
    _clocks(context, findings, present)
    for name in ("commit", "packages"):
        _agreement(findings, name, {number: each[name] for number, each in seen.items()})
    return Exit.UNREACHABLE if replies.unreachable else Exit.FAILED


def _ports(context: Context, findings: _Findings, present: list[Worker], seen: dict[int, Json]) -> None:
    numbers = sorted(seen)

    def args(worker: Worker) -> Json:
        at = numbers.index(worker.number)
        others = (
            numbers if len(numbers) <= _ALL_PAIRS else [numbers[0], numbers[at - 1], numbers[(at + 1) % len(numbers)]]
        )
        return {"endpoints": {number: seen[number]["endpoint"] for number in others if number != worker.number}}

    replies = context.fleet.call(cast("calls.Call[Any, Any, Any]", calls.REACH), args, present)
    wrong = {number: f"cannot reach {text.workers(failed)}" for number, failed in replies.values.items() if failed}
    remedy = "Let the firewall pass all TCP between the workers, and check podplay_address."
    findings.judge("ports", {**replies.refusals, **wrong}, "The workers reach each other.", remedy)


def _chips(context: Context, findings: _Findings, seen: dict[int, Json]) -> None:
    shape = context.pod.shape()
    wrong = {}
    for number, each in seen.items():
        strangers = [holder for holder in each["chips"]["holders"] if not holder["live"]]
        if each["devices"] < (shape.chips_per_worker if shape else 1):
            wrong[number] = f"only {each['devices']} chips show; check the runtime version, or set podplay_platform"
        elif strangers:
            wrong[number] = f"pid {strangers[0]['pid']} of {strangers[0]['user']} holds a chip"
        elif each["chips"]["lock"] == "foreign":
            wrong[number] = "another user's libtpu lock is in the way"
    unknown = [number for number, each in seen.items() if not each["chips"]["complete"]]
    if unknown and not wrong:
        findings.add(
            "chips", "unknown", f"Other users' processes on {text.workers(unknown)} cannot be seen.", "Allow sudo."
        )
    else:
        busy = any(each["chips"]["claims"] for each in seen.values())
        fine = "All are there, and a run has them." if busy else "All are there and free."
        findings.judge("chips", wrong, fine, "`podplay free` shows and ends holders.")


def _clocks(context: Context, findings: _Findings, present: list[Worker]) -> None:
    skews = {}
    asked = time.time()

    def on_part(worker: Worker, part: Json, data: bytes) -> None:
        # The worker read its clock between our asking and now.
        skews[worker.number] = max(0.0, part["time"] - time.time()) + min(0.0, part["time"] - asked)

    context.fleet.call(cast("calls.Call[Any, Any, Any]", calls.CLOCK), {}, present, on_part=on_part)
    wrong = {
        n: f"{abs(skew):.0f} s {'ahead' if skew > 0 else 'behind'}"
        for n, skew in skews.items()
        if abs(skew) > _MOST_SKEW
    }
    findings.judge("clock", wrong, f"Within {_MOST_SKEW:g} s of this machine's.", "Turn on NTP there, or here.")


def _agreement(findings: _Findings, name: str, values: dict[int, str | list[str]]) -> None:
    sets = {number: frozenset([value] if isinstance(value, str) else value) - {""} for number, value in values.items()}
    usual = Counter(sets.values()).most_common(1)[0][0]
    wrong = {
        number: f"has {', '.join(sorted(own - usual)[:5])}, unlike most"
        if own - usual
        else f"lacks {', '.join(sorted(usual - own)[:5])}"
        for number, own in sets.items()
        if own != usual
    }
    findings.judge(
        name, wrong, "The same on every worker." if usual else "None on any worker.", "`podplay setup` evens them out."
    )


def _collective(context: Context, findings: _Findings) -> bool:
    """A run like any other, in the environment of the project in the current folder."""
    try:
        context.close()
        job = plan.job(context)
        job["entry"] = {**job["entry"], "kind": "builtin", "name": "collective", "argv": []}
        job["limits"]["timeout"] = job["limits"]["timeout"] or 900
        start.launch(context)
        run, status = attach.watch(context, Run(job, {}, {}), shown=False)
    except PodplayError as error:
        findings.add("collective", "failed", str(error))
        return False
    if status["cause"]:
        findings.add(
            "collective", "failed", status["cause"]["summary"], status["cause"]["remedy"] or "See `podplay logs`."
        )
        return False
    lines = next(run.folder(context).glob("worker-0*.log")).read_text().splitlines()
    findings.add("collective", "ok", next(line[line.index("All-reduce") :] for line in lines if "All-reduce" in line))
    return True
