"""Shows what the playbook reports: the job's output on stdout, and everything else on stderr."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import OUR_FAULT, Exit, explained

from ._flags import FLAGS
from ._verbs import VERBS

if TYPE_CHECKING:
    from ._top import Top, View

_COMMAND = re.compile(r"`podplay (?P<verb>[a-z]+)(?P<own>(?: [^`]*?)??)(?P<passed> -- [^`]*)?`")
_CARRIED = ("inventory", "local", "pod", "zone", "project", "accelerator_type", "limit", "vault_password_file")
_JOBS_OWN = ("[w", "    ")  # how a line of a log begins, and one that a verdict quotes
# How Ansible and Python say that a program broke, as opposed to refusing its input.
_CRASH = re.compile(r"Unexpected Exception|worker was found in a dead state|^Traceback \(most recent", re.MULTILINE)
_OUTPUT_HAS_HINTS = ("status", "top", "doctor", "free")  # the output of others may be the user's own text
_UNCONFIRMED = "--down-after deleted nothing. If the pod is up, it is still billing, and `podplay down` deletes it."


def with_pod_flags(text: str, given: Mapping[str, Any]) -> str:
    if "`podplay " not in text:
        return text
    return "\n".join(
        line if line.startswith(_JOBS_OWN) else _COMMAND.sub(lambda found: _hint(found, given), line)
        for line in text.split("\n")
    )


def _hint(found: re.Match[str], given: Mapping[str, Any]) -> str:
    verb, own = found["verb"], found["own"].split()
    if verb not in VERBS or verb == "init" or VERBS[verb].offline:
        return found[0]
    needless = {name for name in _CARRIED if set(FLAGS[name].spellings.split()) & set(own)}
    if "--local" in own:
        needless |= {"inventory", "pod", "zone", "project"}
    if verb == "ls" or "--dead" in own:
        needless |= {"pod", "limit"} | ({"zone"} if verb == "ls" else set())
    if (
        verb != "up" and not given.get("local") and given.keys() & {"zone", "project", "pod"}
    ):  # a cloud pod knows its own type
        needless.add("accelerator_type")
    words: list[str] = []
    for name in _CARRIED:
        if name in given and name not in needless:
            flag, value = FLAGS[name], given[name]
            for each in value if flag.many else [value]:
                words += [flag.spellings.split()[0], each] if flag.value else [flag.spellings]
    # Any other extra variable may be a secret.
    for value in given.get("extra_vars", []):
        if value.startswith("@") or (re.fullmatch(r"(podplay_)?pod=\S+", value) and "pod" not in needless):
            words += ["-e", value]
    added = f" {shlex.join(words)}" if words else ""
    return f"`podplay {verb}{found['own']}{added}{found['passed'] or ''}`"


def _plot(curves: Any) -> View:
    from ansible_collections.podplay.tpu.plugins.plugin_utils.output.plot import PlotView

    return PlotView(curves, colours=sys.stdout.isatty())


class _Plain:
    """The view for a file or a pipe, which prints a line for each finished stage."""

    def busy(self, status: str) -> None:
        pass

    def pause(self) -> None:
        pass

    def line(self, text: str, style: str = "") -> None:
        print(text, file=sys.stderr, flush=True)


class _Terminal(_Plain):
    def __init__(self) -> None:
        from rich.console import Console

        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._live: Any = None

    def busy(self, status: str) -> None:
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        text = Text(status)
        if self._live is None:
            self._spinner = Spinner("dots", text)
            self._live = Live(
                self._spinner, console=self._console, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            self._live.start(refresh=True)
        self._spinner.update(text=text)

    def pause(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def line(self, text: str, style: str = "") -> None:
        self.pause()
        self._console.print(text, style=style)


class Screen:
    """Listens on a socket for the messages of plugin_utils/output/report.py."""

    def __init__(self, address: Path, verb: str, given: Mapping[str, Any]) -> None:
        self._given = dict(given)
        self._has_hints = verb in _OUTPUT_HAS_HINTS and "json" not in self._given
        self.exit_code: int | None = None
        self.handover: dict[str, Any] | None = None
        self.interrupted = threading.Event()
        self.over = threading.Event()  # all that is left of the playbook is its exit
        self._run: str | None = None
        self._recovering = self._cancels_on_abort = False
        self._billing: str | None = None
        self._errors: set[str] = set()
        self._crashed = self._lent = False
        self._ansible: list[str] = []
        self._view = _Terminal() if sys.stderr.isatty() else _Plain()
        self._top: Top | None = None
        self._lock = threading.Lock()
        self._clients: list[tuple[socket.socket, threading.Thread]] = []
        self._address = str(address)
        self._server = socket.socket(socket.AF_UNIX)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self) -> Self:
        self._server.bind(self._address)
        self._server.listen()
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        with socket.socket(socket.AF_UNIX) as last:
            last.bind(f"{self._address}.last")  # the only client with a name
            last.connect(self._address)
            self._acceptor.join()
        for client, reader in self._clients:
            if self.interrupted.is_set():  # a task may still be running, and ends when it finds us gone
                with contextlib.suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)
            reader.join(0.5 if self.interrupted.is_set() else None)
        self._end_top()
        self._view.pause()

    def _accept(self) -> None:
        while True:
            client, name = self._server.accept()
            if name:
                return client.close()
            self._clients.append((client, threading.Thread(target=self._read, args=[client], daemon=True)))
            self._clients[-1][1].start()

    def _read(self, client: socket.socket) -> None:
        with client, client.makefile("rb") as lines:
            for line in lines:
                if line.endswith(b"\n") and not self.interrupted.is_set():
                    try:
                        if "console" in (message := json.loads(line)):  # a session's restart reports meanwhile
                            self._lend_terminal(client, message["console"], message["for_session"])
                            continue
                        with self._lock:
                            self._show(message, client)
                    except ConnectionError:  # the task that asked a question is gone
                        return
                    except Exception as error:
                        self.fail(error)

    def fail(self, error: Exception) -> None:
        """Shows an exception from one of the launcher's threads, and ends the command."""
        problem = explained(error)
        self.exit_code = self.exit_code or problem.code
        self.interrupted.set()
        self._end_top()
        self._view.line(str(problem), "red")

    def _show(self, message: dict[str, Any], client: socket.socket) -> None:
        match message:
            case {"output": text}:
                self._output(with_pod_flags(text, self._given) if self._has_hints else text)
            case {"stage": name, "total": total, "note": note}:
                self._say(f"{name:<9}{f'{total}/{total}':<8}{note}", "dim")
            case {"stage": name, "done": done, "total": total, "detail": detail, "is_due": is_due}:
                show = self._view.line if is_due and not sys.stderr.isatty() else self._view.busy
                show(f"{name:<9}{f'{done}/{total}':<8}{detail}".rstrip())
            case {"waiting": text}:
                self._view.busy(text)
            case {"say": text}:
                self._say(text)
            case {"warning": text}:
                self._say(f"Warning: {text}", "yellow")
            case {"error": text, "exit": code} if text not in self._errors:
                self._errors.add(text)
                self._end_top()
                self._say(text, "red")
                self.exit_code = self.exit_code or code
            case {"detached": True}:
                self.exit_code = self.exit_code or 0
                self.over.set()
            case {"billing": text}:
                self._billing = text
            case {"question": text}:
                client.sendall(b"y" if self._ask(text) else b"n")
            case {"run": run}:
                self._run, self._recovering, self._cancels_on_abort = run, False, bool(message.get("cancel_on_abort"))
            case {"recovering": run}:
                self._run, self._recovering = run, True
            case {"pod": pod}:  # the pod was found from a run's id
                self._given["pod"] = pod
            case {"handover": program}:
                self.handover = program
            case {"first_top": sample}:
                from ansible_collections.podplay.tpu.plugins.plugin_utils.output.pod_view import PodView

                client.sendall(b"y" if self._begin_top(PodView(self._with_pod_flags(sample))) else b"n")
            case {"first_curves": curves}:
                client.sendall(b"y" if self._begin_top(_plot(curves)) else b"n")
            case {"curves": curves}:
                self._output(_plot(curves).text(*shutil.get_terminal_size((100, 24)), live=False))
            case {"top": sample} if self._top:
                self._top.show(self._with_pod_flags(sample) if self._has_hints else sample)

    def _with_pod_flags(self, sample: Any) -> Any:
        return {**sample, "notes": [with_pod_flags(note, self._given) for note in sample["notes"]]}

    def _begin_top(self, view: View) -> bool:
        from ._top import Top, terminal

        def quit() -> None:
            self.exit_code = self.exit_code or 0
            self.interrupted.set()

        self._view.pause()
        self._top = Top(console, view, quit) if (console := terminal()) else None
        return bool(self._top)

    def _end_top(self) -> None:
        top, self._top = self._top, None
        if top:
            top.close()

    def _lend_terminal(self, client: socket.socket, piped_too: bool, for_session: bool) -> None:
        from ._console import lend_terminal

        self._view.pause()
        self._lent = True
        lend_terminal(client, piped_too, for_session)
        self._lent = False

    def on_signal(self, number: int, frame: object) -> None:
        if not (self._lent and number == signal.SIGINT):  # Ctrl-C is then the prompt's
            self.interrupted.set()

    def _say(self, text: str, style: str = "") -> None:
        self._view.line(with_pod_flags(text, self._given), style)

    def _output(self, text: str) -> None:
        self._view.pause()
        try:
            sys.stdout.buffer.write(text.encode(errors="replace") + b"\n")
            sys.stdout.buffer.flush()
        except BrokenPipeError:  # the reader has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self.interrupted.set()

    def _ask(self, question: str) -> bool:
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        self._view.pause()
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        return os.read(0, 100).strip().lower() in (b"y", b"yes")

    def on_ansible_event(self, event: dict[str, Any], shown: bool) -> None:
        text = event.get("stdout", "").replace("\r", "")
        is_notable = event.get("event") in ("verbose", "error", "warning", "runner_on_failed") and text.strip()
        self._crashed |= bool(is_notable and _CRASH.search(text))
        if shown and text:
            with self._lock:
                self._view.line(text)
        elif is_notable:
            self._ansible.append(text)

    def show_ansible_failure(self) -> Exit:
        if self._crashed:
            self._view.line("\n".join([*self._ansible, OUR_FAULT]), "red")
            return Exit.FAILED
        self._view.line("\n".join(["Ansible stopped. Check the inventory and variables.", *self._ansible]), "red")
        return Exit.USAGE

    def expect_deletion(self) -> None:
        self._billing = _UNCONFIRMED

    def say_what_bills(self, code: int) -> None:
        """Warns that the pod may be billing, if the command ended before it could delete the pod or say why not."""
        if self._billing and not (self._billing == _UNCONFIRMED and code == Exit.USAGE):
            self._say(f"Warning: {self._billing}", "yellow")

    def say_interrupted(self, verb: str) -> None:
        if self._recovering:
            self._say(
                f"Interrupted before the run was recovered. `podplay recover {self._run}` continues the recovery. "
                "`podplay ls` shows whether its pod is up and billing."
            )
        elif self._run and self._cancels_on_abort:
            self._view.line(f"Interrupted. With podplay_cancel_on_abort, the run {self._run} is cancelled in 10 s.")
        elif self._run:
            run = self._run
            self._say(f"Detached. The run {run} goes on: see `podplay logs -f {run}` and `podplay cancel {run}`.")
        elif verb in ("run", "rerun"):
            self._say("Interrupted. `podplay status` shows whether anything had started.")
        elif verb in ("up", "down", "recover"):
            self._view.line(
                "Interrupted. Google Cloud carries on with the request; repeat the command to keep waiting for it."
            )
            if verb == "up":
                self._view.line(
                    "A pod that waits for capacity is billed as soon as it gets some. "
                    "`podplay down` cancels the request."
                )
