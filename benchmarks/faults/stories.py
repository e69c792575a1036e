"""What the user does. Each story yields its phases as they begin, and then `CALM`, which returns once no fault is left."""

import fcntl
import json
import re
from collections.abc import Iterator

from benchmarks.faults import checks
from benchmarks.faults.bench import LIMIT, Trial
from benchmarks.faults.plan import WORKERS

CALM = "calm"


def _unfinished(trial: Trial, attempt: int) -> bool:
    return any(f"{run}.{attempt}" in trial.names_in("unfinished") for run in trial.runs())


def _until_the_end(trial: Trial) -> None:
    trial.until(lambda: trial.seen("late") or trial.seen("raised"))


def launch(trial: Trial) -> Iterator[str]:
    yield "before"
    command = trial.launch()
    yield "inventory"
    for phase, sign in (("claim", "Code:"), ("checkout", "\nuv "), ("gate", "\nvenv ")):
        trial.until_printed(command, sign)
        yield phase
    trial.until(lambda: _unfinished(trial, 1))
    yield "barrier"
    trial.until(lambda: trial.seen("began"))
    yield "job"
    _until_the_end(trial)
    yield "end"
    yield CALM
    if all(fault.kind == "rival" or fault.phase == "before" for fault in trial.plan.faults):
        assert trial.seen("began") >= WORKERS, "nothing was in the way, and no launch started"


def queue(trial: Trial) -> Iterator[str]:
    first = trial.start(ending="held")
    command = trial.launch("--queue", "-d")
    trial.until_printed(command, "\nvenv ")
    yield "submit"
    command.wait(LIMIT)
    yield "waiting"
    trial.until(lambda: not trial.is_struck())
    (trial.truth / "open").touch()
    trial.until(lambda: trial.seen("ended", first))
    yield "turn"
    second = re.findall(r"(?m)^(\d{8}-\S+)$", command.output.read_text())
    records = [host.attempt(run) / "record.json" for run in second for host in trial.bench.hosts]
    trial.until(lambda: any(b'"turn"' in checks.content(record) for record in records))
    yield "set-up"
    trial.until(lambda: trial.seen("began") > WORKERS)
    yield "job"
    yield CALM
    if command.returncode == 0 and trial.is_harmless:
        assert trial.seen("began", second[0]) == WORKERS, "a queued run never had its turn"
        began = {path: path.stat().st_mtime for path in trial.truth.glob("*.began") if first not in path.name}
        assert min(began, key=began.get).name.startswith(second[0]), "the queue was jumped"


def restart(trial: Trial) -> Iterator[str]:
    command = trial.launch("--restarts", 2)
    trial.until_printed(command, "\nvenv ")
    yield "hand-over"
    trial.until(lambda: trial.seen("began"))
    yield "job"
    trial.until(lambda: trial.seen("crashed") or trial.seen("raised"))
    yield "crash"
    trial.until(lambda: _unfinished(trial, 2))
    yield "again"
    trial.until(lambda: trial.seen("began", attempt=2))
    yield "second job"
    yield CALM
    assert not trial.seen("began", attempt=4), "more restarts than were allowed"
    if trial.is_harmless and trial.plan.ending == "raises":
        assert not trial.seen("began", attempt=2), "the script's own exception was restarted"


def _chips_are_free(trial: Trial) -> bool:
    for chip in trial.truth.glob("chip*"):
        with chip.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
    return True


def cancel(trial: Trial) -> Iterator[str]:
    run = trial.start()
    trial.until(lambda: trial.seen("late") == WORKERS)
    yield "job"
    command = trial.command("cancel", run, "--grace", 1)
    yield "asked"
    trial.until(lambda: command.poll() is not None or trial.on_workers(f"runs/{run}/cancelled.json"))
    yield "heard"
    trial.until(lambda: command.poll() is not None or trial.seen("termed") or trial.plan.ending == "held")
    yield "grace"
    if command.wait(LIMIT) == 0:
        assert _chips_are_free(trial), "cancel succeeded, and the job went on"
    else:
        trial.until(lambda: not trial.is_struck())
        again = trial.command("cancel", run, "--grace", 1)
        assert again.wait(LIMIT) == 0, "a second cancel failed, with nothing in its way"
        assert _chips_are_free(trial), "the second cancel succeeded, and the job went on"
    yield CALM


def store(trial: Trial) -> Iterator[str]:
    trial.launch("--store", trial.store)
    trial.until(lambda: trial.seen("began"))
    yield "job"
    _until_the_end(trial)
    yield "end"
    trial.until(lambda: any(trial.store.glob("runs/*/*/worker-*/output/part18")))
    yield "upload"
    yield CALM
    for run in trial.runs():
        checks.of_the_store(trial, run)


def collect(trial: Trial) -> Iterator[str]:
    run = trial.start()
    trial.until_quiet()
    yield "over"
    command, copy = trial.command("collect", run, "--json"), trial.user.repo / "podplay-logs" / run / "attempt-1"
    yield "asked"
    trial.until(lambda: any(copy.glob("worker-*")))
    yield "copying"
    yield CALM
    if command.returncode == 0:
        (answer,) = re.findall(r"(?ms)^\{.*\}$", command.output.read_text())
        checks.of_the_copy(trial, run, 1, set(range(WORKERS)) - set(json.loads(answer)["missing"]))


def recovery(trial: Trial) -> Iterator[str]:
    run = trial.start("--recover", 3, ending="held")
    trial.until(lambda: trial.seen("late") == WORKERS)
    trial.bench.cloud.preempt("trial")
    (trial.truth / "open").touch()
    trial.endings[run] = "ends"
    trial.until(lambda: trial.bench.cloud.node("trial")["state"] == "PREEMPTED", alive=lambda: True)
    command = trial.command("recover", run)
    yield "asked"
    trial.until(lambda: trial.bench.hosts)
    yield "new pod"
    trial.until_printed(command, "\nclaim ")
    yield "set-up"
    trial.until(lambda: _unfinished(trial, 2))
    yield "barrier"
    trial.until(lambda: trial.seen("began", attempt=2))
    yield "job"
    yield CALM
    if not any("run.json" in path.name for path in trial.damaged) and not trial.seen("began", attempt=2):
        said = trial.ask("recover", run)  # as cron would
        assert said.code == 0, f"a second recover failed: {said}"
        trial.until_quiet()
        went_on = trial.seen("began") > WORKERS or (not trial.is_harmless and said.json()["attempt"] > 1)
        assert went_on, f"a second recover left the run as it was: {said}"


STORIES = {each.__name__: each for each in (launch, queue, restart, cancel, store, collect, recovery)}
