"""Sends a run's notices. That of its end comes from the worker with the lowest number that still has the URL."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, cast

from ..diagnosis import notices, restarts, verdict
from ..protocol import daemon_calls
from ..protocol.states import LIVE_STATES
from ..store import addresses, delivery
from ..system import backoff, policy
from ..workspace import attempts

if TYPE_CHECKING:
    from ..diagnosis.status import Status
    from ..protocol.job import Job
    from .channel import Channel
    from .submissions import Submission

_LONGEST_PAUSE = 5.0
_STORE_TIMEOUT = 1800.0
_RECORDS_TIMEOUT = 30.0


def _statuses(submission: Submission, channel: Channel) -> list[Status]:
    listed = channel.ask(daemon_calls.RECORDS({}), timeout=_RECORDS_TIMEOUT)
    answers = {number: {each["run"]: each for each in runs} for number, runs in listed.items() if runs}
    gone = {number: "it does not answer" for number in channel.everyone if number not in answers}
    statuses = []
    for run in submission.runs:
        found = {number: answer[run] for number, answer in answers.items() if run in answer}
        latest = max(found.values(), key=lambda each: each["attempt"], default=None)
        own = attempts.latest(submission.root, run)
        if latest and (job := latest["job"] or (own and own.job())):
            known = {number: each["record"] for number, each in found.items() if each["attempt"] == job["attempt"]}
            status = restarts.status(job, notices.as_they_will_end(known), gone)
            if shared := submission.verdicts.get(run):
                status.update(cast("Status", {key: shared.get(key) for key in ("state", "cause", "ended")}))
            statuses.append(status)
    return statuses


def _earlier_trials(submission: Submission) -> list[Status]:
    """Returns the trials of a sweep that had ended before it was resumed. Only the store knows them."""
    attempt = attempts.latest(submission.root, submission.runs[0])
    job = attempt.job() if attempt else None
    if not (job and "trial" in job and len(submission.runs) < job["trial"]["count"] and (store := job.get("store"))):
        return []
    from ..store import run_index
    from ..store.interface import StoreError

    objects, trial, deadline = addresses.open_store(store), job["trial"], time.monotonic() + _STORE_TIMEOUT
    statuses, width = [], len(job["run"]) - len(trial["sweep"]) - 1
    for number in range(1, trial["count"] + 1):
        run, status = f"{trial['sweep']}-{number:0{width}}", None
        while run not in submission.runs and time.monotonic() < deadline:
            try:
                status = run_index.stored_status(objects, run)
                break
            except StoreError:
                time.sleep(_LONGEST_PAUSE)
        if run not in submission.runs:
            unheard: Job = {
                **job,
                "run": run,
                "trial": {**trial, "number": number},
                "entry": {**job["entry"], "args": []},
            }
            if status and status["state"] == "lost":  # with the last pod, which is why the sweep was resumed
                cause = verdict.cause_of(None, "preempted", f"The pod {job['pod']} was lost during the trial.")
                status.update({"state": "preempted", "cause": cause})
            statuses.append(status or restarts.status(unheard, {}, {}))
    return statuses


def send(submission: Submission, run: str, notice: notices.Notice) -> None:
    """Sends a notice. A failure is recorded in the run's folder, and in its store if it has one."""
    store, folder = submission.job.get("store"), attempts.Attempt(submission.root, run, 1).undelivered_folder
    delivery.send(submission.spec["notify"], notice, run, addresses.open_store(store) if store else None, folder)


def send_to_pod(run: str, notice: notices.Notice) -> None:
    """Sends a notice to the URL of the pod's policy. A failure is only logged, as it is not for the run's owner to mend."""
    if url := policy.url():
        delivery.send(url, notice, run, None)


def announce(submission: Submission, channel: Channel, waiting: set[str]) -> None:
    """Sends the notice that a run or a sweep is over, or has been interrupted by a shutdown, unless another worker does.

    `waiting` are the trials that go on after the reboot.
    """
    # A worker that has lost the URL comes last. It stays meanwhile, as the sender will ask for its records.
    ahead, pauses = (
        range(submission.worker) if submission.has_urls else channel.everyone,
        backoff.pauses(0.5, _LONGEST_PAUSE, 2),
    )
    while submission.owes_notice and any(
        channel.ask(daemon_calls.OWES_NOTICE({"sent": False}), [number]).get(number) for number in ahead
    ):
        time.sleep(next(pauses))
    if not submission.owes_notice or (submission.worker and not submission.has_urls):
        return
    pauses, statuses = backoff.pauses(0.2, _LONGEST_PAUSE, 2), _statuses(submission, channel)
    while any(each["state"] in LIVE_STATES and each["run"] not in waiting for each in statuses):
        time.sleep(next(pauses))
        statuses = _statuses(submission, channel)
    # An unattended run is not over when a worker is lost. The notice of its real end follows, or one that it was given up.
    losses = {each["state"] for each in statuses} & {"lost", "preempted"} if submission.job.get("unattended") else set()
    statuses = sorted([*statuses, *_earlier_trials(submission)], key=lambda status: status["run"])
    if statuses and losses != {"lost"}:
        notice = notices.of_end(statuses, submission.is_sweep, bool(losses or waiting))
        if submission.saved["had_url"]:
            send(submission, submission.runs[-1], notice)
        send_to_pod(submission.runs[-1], notice)
    if not waiting:
        channel.ask(daemon_calls.OWES_NOTICE({"sent": True}), set(channel.everyone) - {submission.worker})
