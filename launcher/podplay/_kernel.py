"""The Jupyter kernel, and its installation. It passes each cell to a `podplay shell` that it starts at the first one."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel
from jupyter_client.kernelspec import KernelSpecManager

from ._flags import FLAGS
from ._session import Client, Closed, Message

_PATHS = ("inventory", "env_file", "vault_password_file", "repo", "logs_dir", "extra_vars")


def install(given: dict[str, Any]) -> str:
    """Installs a kernel for this user, with these flags of `podplay shell`. Returns the name that Jupyter shows."""
    if Path("inventory.tpu.yml").exists() and not given.keys() & {"inventory", "local"}:
        given = {**given, "inventory": ["inventory.tpu.yml"]}
    flags = []
    for name, values in given.items():
        flag = FLAGS[name].spellings.split()[-1]
        for value in values if FLAGS[name].many else [values]:
            path = str(value).removeprefix("@")
            if name in _PATHS and os.path.exists(path):  # a notebook may be in any folder
                value = value.removesuffix(path) + os.path.abspath(path)
            flags.append(f"{flag}={value}" if FLAGS[name].value else flag)
    pod = "practice" if "local" in given else given.get("pod")
    shown = f"podplay ({pod})" if pod else "podplay"
    argv = [sys.executable, "-P", "-m", __name__, "{connection_file}", *flags]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.json").write_text(json.dumps({"argv": argv, "display_name": shown, "language": "python"}))
        KernelSpecManager().install_kernel_spec(folder, f"podplay-{pod}" if pod else "podplay", user=True)
    return shown


class PodKernel(Kernel):
    implementation, implementation_version = "podplay", version("podplay")
    language_info = {"name": "python", "mimetype": "text/x-python", "file_extension": ".py"}  # noqa: RUF012
    banner = "Each cell runs on every worker of the pod."
    _client: Client | None = None
    _command: subprocess.Popen[bytes]
    _error: Message

    def _show(self, event: Message) -> None:
        if "stream" in event:
            self.send_response(self.iopub_socket, "stream", {"name": event["stream"], "text": event["text"]})
        elif "error" in event:
            self._error = {"ename": event["error"], "evalue": event["value"], "traceback": [event["text"]]}
            self.send_response(self.iopub_socket, "error", self._error)
        elif "clear" in event:
            self.send_response(self.iopub_socket, "clear_output", {"wait": event["clear"]})
        elif event.get("is_result"):
            content = {"data": event["display"], "metadata": event["metadata"], "execution_count": self.execution_count}
            self.send_response(self.iopub_socket, "execute_result", content)
        elif "display" in event:
            self.send_response(
                self.iopub_socket, "display_data", {"data": event["display"], "metadata": event["metadata"]}
            )

    def _show_report(self) -> bool:
        """Shows what the command has printed of a launch or an error. Returns False once it has ended."""
        while self._command.stdout and select.select([self._command.stdout], [], [], 0)[0]:
            if not (printed := os.read(self._command.stdout.fileno(), 1 << 16)):
                return False
            self._show({"stream": "stderr", "text": printed.decode(errors="replace")})
        return True

    def _connect(self) -> Client:
        with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"{folder}/console")
            listener.listen()
            self._command = subprocess.Popen(
                [sys.executable, "-P", "-m", "podplay", "shell", *sys.argv[2:]],
                env={**os.environ, "PODPLAY_CONSOLE": f"{folder}/console"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Jupyter signals the kernel's whole group
            )
            while not select.select([listener], [], [], 0.1)[0]:
                if not self._show_report():
                    raise Closed
            channel = listener.accept()[0]
        channel.recv(1024)
        channel.sendall(b"y")
        self._show_report()
        client = self._client = Client(channel, self._show)
        client.wait()
        return client

    async def do_execute(self, code: str, silent: bool, *args: Any, **options: Any) -> Message:
        self._error = {"ename": "PodplayError", "evalue": "The cell did not run to its end.", "traceback": []}
        try:
            went_well = not code.strip() or (self._client or self._connect()).run(code)
        except (Closed, KeyboardInterrupt) as error:  # the next cell attaches again, or starts a new session
            if isinstance(error, KeyboardInterrupt):
                self._command.send_signal(signal.SIGINT)
            self._client, went_well = None, self._command.wait() == 0 and isinstance(error, Closed)
        if code.strip():
            self._show_report()
        reply = (
            {"status": "ok", "payload": [], "user_expressions": {}} if went_well else {"status": "error", **self._error}
        )
        return {**reply, "execution_count": self.execution_count}

    async def do_complete(self, code: str, cursor_pos: int) -> Message:
        found = self._client.ask("complete", code[:cursor_pos]) if self._client else {}
        start, matches = cursor_pos - len(found.get("word", "")), found.get("matches", [])
        return {"status": "ok", "matches": matches, "cursor_start": start, "cursor_end": cursor_pos, "metadata": {}}

    async def do_inspect(self, code: str, cursor_pos: int, *args: Any, **options: Any) -> Message:
        about = self._client.ask("inspect", code[:cursor_pos]).get("about") if self._client else None
        return {"status": "ok", "found": bool(about), "data": {"text/plain": about} if about else {}, "metadata": {}}

    async def do_shutdown(self, restart: bool) -> Message:
        """Ends the session. One that this kernel has only attached to goes on, unless the user wants a fresh one."""
        if self._client:
            self._client.send(end=True, surely=restart)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._command.wait(2)  # Jupyter allows little more, and the command goes on without us
        return {"status": "ok", "restart": restart}


if __name__ == "__main__":
    IPKernelApp.launch_instance(["-f", sys.argv[1]], kernel_class=PodKernel)
