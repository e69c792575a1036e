"""Starts an interactive session on the pod, or attaches to one, and serves its prompt or notebook."""

from __future__ import annotations

import contextlib
import re

from ...module_utils.diagnosis import text
from ...module_utils.diagnosis.explanation import explain
from ...module_utils.protocol import calls
from ...module_utils.protocol.inspection import Typed
from ...module_utils.protocol.job import Job
from ...module_utils.protocol.session import Borrow
from .. import home
from ..backends.factory import Attached, attach
from ..backends.workers.backend import cancel
from ..backends.workers.session import Outcome, Session
from ..launch import follow, plan, send_code
from ..launch.sequence import Launch
from ..model.errors import Exit, PodplayError
from ..model.run import Run
from ..model.target import OfRun, Target
from ..output import report
from ..output.report import Console
from ..source import project
from ..store.repository import RunRepository

_FOR_WORKERS = re.compile(r"\s*%%workers?\b[ \t]*(.*)\n?")
# What group_vars may say of scripts, and makes no sense for a session.


def shell(target: Target, store: RunRepository) -> OfRun:
    if not report.has_launcher():
        raise PodplayError("A playbook has no terminal for a prompt. Use `podplay shell`.")
    target.pod()  # which says what a cluster has instead
    settings = target.settings
    settings.override(
        {**plan.NOT_FOR_OUR_PROGRAMS, "with_": settings.with_ if settings.image else [*settings.with_, "ipython"]}
    )
    launch = Launch(target, store)
    with contextlib.closing(launch.backend):
        found = _live_session(launch)
        job = found or _start(launch)
        if not (console := Console.open(piped_too=True, for_session=True)):
            raise PodplayError("The prompt could not be opened.", Exit.FAILED)
        with contextlib.closing(console):
            shell = _Shell(launch, console, job, is_ours=not found)
            shell.serve()
    if shell.failed:
        raise PodplayError("A statement has failed, so the rest of the input was not run.", Exit.FAILED)
    return {"changed": True, "run": shell.session.job["run"]}


def _is_session(job: Job) -> bool:
    return (job["entry"]["kind"], job["entry"]["name"]) == ("builtin", "session")


def _live_session(launch: Launch) -> Job | None:
    """Returns the session that is named, or else the user's own of this project, if there is one."""
    settings = launch.target.settings
    if settings.run:
        with attach(launch.target, launch.store) as attached:
            run = attached.run
        if not _is_session(run.job):
            raise PodplayError(f"The run {run.id} is not a session. `podplay shell` starts one.")
        if run.job["owner"] != home.owner() or run.foreign or run.logins:
            raise PodplayError(
                f"The session {run.id} is {run.job['owner']}'s, and nobody else can attach.", Exit.NOT_STARTED
            )
        if not run.is_live():
            raise PodplayError(f"The session {run.id} has ended. `podplay shell` starts a new one.", Exit.FAILED)
        return run.job
    is_here = project.matcher(settings.repo) or (lambda code: True)
    for run in [] if settings.replace else launch.backend.history().runs:
        is_own = run.job["owner"] == home.owner() and not (run.foreign or run.logins)
        if is_own and _is_session(run.job) and run.is_live() and is_here(run.job["code"]):
            return run.job
    return None


def _start(launch: Launch) -> Job:
    job, settings = launch.job(), launch.target.settings
    framework = "jax-alone" if job["framework"] == "jax" and settings.independent else job["framework"]
    job["entry"] = {
        **job["entry"],
        "kind": "builtin",
        "name": "session",
        "argv": [str(settings.session_timeout), framework],
    }
    launch.validate()
    launch.announce()
    if launch.start() == "queued":
        report.say(
            "The session is queued, and the prompt opens when its turn comes. After Ctrl-C it stays in the queue."
        )
    return job


class _Shell:
    def __init__(self, launch: Launch, console: Console, job: Job, is_ours: bool) -> None:
        self._target, self._store, self._backend = launch.target, launch.store, launch.backend
        self._console, self.failed = console, False
        fleet = launch.workers()
        assert fleet
        self._fleet, self._is_ours = fleet, is_ours  # whether this command has started the session
        self.session = Session(fleet, job, console)

    def _begin(self) -> Outcome:
        run = self.session.job["run"]
        if not self._is_ours:
            self._console.note(f"Attached to your session {run}, with its variables. `%sync` sends your edits.")
        outcome = self.session.attach(wants_output=self._is_ours)
        if outcome == "ended" and not (self._is_ours or self._target.settings.run):  # it was just leaving
            return self._restart()
        return "ok" if outcome == "error" else outcome

    def _restart(self) -> Outcome:
        cancel(self._fleet, self.session.job["run"], grace=0, forced=False).all()
        self._fleet.close()  # so that its agents forget the slot that they may have borrowed
        job = _start(Launch(self._target, self._store, fleet=self._fleet))
        self.session, self._is_ours = Session(self._fleet, job, self._console), True
        return self._begin()

    def serve(self) -> None:
        outcome = self._begin()
        is_stuck = outcome == "stuck"
        while outcome not in ("ended", "left"):
            self.failed |= outcome != "ok" and self._console.is_piped
            self._console.send(ready=outcome == "ok", history=str(home.folder() / "shell-history"))
            while (typed := self._console.read()) and typed.get("interrupt"):  # it has come too late
                pass
            line = typed.get("line", "") if typed else "%detach"
            if line.strip() == "%detach" or (typed and typed.get("end") and not self._ends_it(typed)):
                return self._detach()
            assert typed
            if typed.get("end") or line.strip() in ("exit", "quit", "exit()", "quit()"):
                return self._end(gently=not is_stuck)
            if line.strip() == "%restart":
                outcome = self._restart()
            elif is_stuck and (outcome := self.session.attach(waits=False)) not in ("ok", "error"):
                continue
            elif query := typed.get("query"):
                outcome = self.session.send(query, line, {self._fleet.workers[0].number})
            else:
                outcome = self._run(line)
            is_stuck = outcome == "stuck"
        if outcome == "ended":
            raise PodplayError(
                f"The session has ended. `podplay shell` starts a new one.\n{self._verdict()}", Exit.FAILED
            )
        self._end(gently=False) if self._ends_it(self.session.last_typed) else self._detach()

    def _ends_it(self, typed: Typed | None) -> bool:
        return bool(typed and typed.get("end") and (self._is_ours or typed.get("surely")))

    def _run(self, cell: str) -> Outcome:
        try:
            if cell.strip() == "%sync":
                return self._sync()
            if not (some := _FOR_WORKERS.match(cell)):
                return self.session.send("run", cell)
            if not some[1].strip():
                raise PodplayError("%%worker needs the workers' numbers, as in `%%worker 0` or `%%worker 1-3`.")
            chosen = {worker.number for worker in self._fleet.pod.select(some[1].strip())}
            return self.session.send("run", cell[some.end() :], chosen)
        except PodplayError as error:
            self._console.note(str(error))
            return "error"

    def _sync(self) -> Outcome:
        job = self.session.job
        now, pushed, _ = plan.new(self._target, self._backend.place(), False, self._store)
        if now["code"]["project"] != job["code"]["project"]:
            raise PodplayError(
                "The session belongs to a different project than this folder. Attach from that project's folder."
            )
        borrow = Borrow(run=job["run"], attempt=job["attempt"], code=now["code"])
        states = self._fleet.call(calls.BORROW_SLOT, borrow).all()
        behind = {number: set(state["has"]) for number, state in states.items() if not state["current"]}
        port = self._target.settings.channel_port
        sent = send_code.update_checkouts(self._fleet, now["code"], pushed, behind, port) if behind else 0
        commit = now["code"]["commit"][:12]
        self._console.note(f"Code: {commit}, {f'{text.size(sent)} sent' if behind else 'in place'}.")
        if now["packages"]["inputs"] != job["packages"]["inputs"]:
            self._console.note("The packages differ from the session's. `%restart` installs them.")
        return self.session.send("reload", commit)

    def _detach(self) -> None:
        job = self.session.job
        self._console.note(
            f"The session goes on until it has had no input for {text.age(float(job['entry']['argv'][0]))}. "
            f"`podplay shell` attaches again, and `podplay cancel {job['run']}` ends it."
        )

    def _end(self, gently: bool) -> None:
        self._console.is_deaf = True  # a notebook does not wait for this
        if not gently or self.session.send("end", "failed" if self.failed else "") not in ("ok", "ended"):
            cancel(self._fleet, self.session.job["run"], grace=0, forced=False).all()
        self._console.note(self._verdict())

    def _verdict(self) -> str:
        """Waits for the session's end, and collects its logs and output as for any run."""
        attached = Attached(self._target, self._store, self._backend, Run(self.session.job))
        attached, ended = follow.watch(attached, shown=False)
        return explain(ended.status) + follow.where_logs_are(attached.folder())
