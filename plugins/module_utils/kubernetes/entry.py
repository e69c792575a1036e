"""The program of a Kubernetes pod's containers: `checkout` in the first, then `run` in the workload's.

A run with no store has `output` beside that. How a container ended goes in its termination message, where the controller
reads it even when the log is gone.
"""

from __future__ import annotations

import base64
import contextlib
import functools
import json
import os
import signal
import sys
import time
from typing import TYPE_CHECKING, cast
from urllib.parse import urlsplit

from ..protocol.kubernetes import (
    ALL_TOLD,
    CODE,
    GIT,
    MESSAGE,
    MOST_OUTPUT,
    OUTPUT,
    RESTART,
    UV_ENV,
    WORK,
)
from ..protocol.states import FORMAT
from ..system import file_stream, files, subprocesses
from ..system.files import WorkerError
from ..workspace import checkout, environment
from ..workspace.checkout import Slot
from .pod import OUTPUT_FOLDER, Pod

if TYPE_CHECKING:
    from ..protocol.answers import FilePart
    from ..protocol.job import Job
    from ..protocol.kubernetes import Ending, OutputLine, PodJob

OVER = f"{WORK}/over"
_EACH_FILE = 1000  # what its lines take of the log, beside its content and name
_MESSAGE_LIMIT = 4096


def _write(line: OutputLine) -> None:
    print(json.dumps(line), flush=True)


def _emit(part: FilePart, data: bytes) -> None:
    _write({"part": part, "data": base64.b64encode(data).decode()})


def choose_output(folder: str) -> tuple[list[str], list[str]]:
    """Returns the files and links that fit, smallest first, and the rest."""
    paths = [os.path.join(top, name) for top, folders, names in os.walk(folder) for name in folders + names]
    sizes = {path: os.lstat(path).st_size for path in paths if os.path.islink(path) or not os.path.isdir(path)}
    ordered, room = sorted(sizes, key=lambda path: (sizes[path], path)), MOST_OUTPUT
    for count, path in enumerate(ordered):
        if (room := room - sizes[path] - _EACH_FILE - 3 * len(json.dumps(path))) < 0:
            return ordered[:count], ordered[count:]
    return ordered, []


def log_output() -> Ending:
    """Logs the output, then awaits SIGTERM: Kubernetes restarts a sidecar that ends before the workload."""
    told: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: told.append(number))
    while not (told or os.path.exists(OVER)):
        time.sleep(0.2)
    fitting, others = choose_output(OUTPUT_FOLDER)
    problem = None
    try:
        file_stream.send(_emit, [(path, os.path.relpath(path, WORK)) for path in fitting], {})
    except WorkerError as error:
        problem = str(error)
    if others:
        problem = (
            f"A Kubernetes pod can return only {MOST_OUTPUT // 10**6} MB of output, so it lost {len(others)} of its "
            f"files, such as {os.path.relpath(others[0], WORK)}. With --store there is no such limit."
        )
    _write({"problem": problem})
    while not told:
        time.sleep(0.1)
    return {"exit_code": 0}


def _git_access(url: str) -> dict[str, str]:
    """Returns git's variables for an ssh-auth or basic-auth Secret."""
    env = {"GIT_TERMINAL_PROMPT": "0"}
    if key := files.read_text(f"{GIT}/ssh-privatekey"):
        with open(os.open("/tmp/podplay-key", os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(key.rstrip() + "\n")
        pinned = os.path.exists(f"{GIT}/known_hosts")
        checking = f"UserKnownHostsFile={GIT}/known_hosts" if pinned else "StrictHostKeyChecking=accept-new"
        env["GIT_SSH_COMMAND"] = f"ssh -i /tmp/podplay-key -o BatchMode=yes -o {checking}"
    if password := files.read_text(f"{GIT}/password").strip():
        pair = base64.b64encode(f"{files.read_text(f'{GIT}/username').strip() or 'git'}:{password}".encode()).decode()
        host = urlsplit(url)._replace(path="/").geturl()
        env.update(GIT_CONFIG_COUNT="1", GIT_CONFIG_KEY_0=f"http.{host}.extraHeader")
        env["GIT_CONFIG_VALUE_0"] = f"Authorization: Basic {pair}"
    return env


def _checkout(slot: Slot, job: PodJob) -> Ending:
    code = job["code"]
    assert code["origin"]
    top, env = slot.checkout, {**os.environ, **_git_access(code["origin"])}
    os.makedirs(top)
    steps = [
        ["init", "-q"],
        ["remote", "add", "origin", code["origin"]],
        ["fetch", "-q", "--depth=1", "origin", code["commit"]],
        ["checkout", "-q", "--detach", code["commit"]],
        ["submodule", "update", "-q", "--init", "--recursive"],
    ]
    if job["lfs"]:
        steps += [["lfs", "install", "--local"], ["lfs", "pull"]]
    for step in steps:
        try:
            subprocesses.run(["git", *step], top, env)
        except WorkerError as error:
            raise WorkerError(
                f"`git {step[0]}` failed. "
                f"A private repository needs git_secret, and LFS files need an image with git-lfs.\n{error}"
            ) from None
    if tag := code.get("tag"):
        checkout.show_tag(functools.partial(checkout.git, top), f"{top}/.git", code["commit"], tag)
    return {"exit_code": 0}


def _environment(slot: Slot, job: PodJob) -> str:
    tool = job["uv"]
    if not tool["path"]:
        with open(f"{WORK}/uv.txt", "w") as file:
            file.write(" ".join([f"uv=={tool['version']}", *(f"--hash=sha256:{each}" for each in job["uv_hashes"])]))
        subprocesses.run(
            [sys.executable, "-m", "pip", "install", "-q", "--require-hashes", f"--target={WORK}/uv", "-r", file.name]
        )
        tool = {**tool, "path": f"{WORK}/uv/bin/uv"}
    uv_env = {**job["uv_env"], **json.loads(os.environ.pop(UV_ENV, "{}"))}
    resolved = environment.resolve(slot, job["packages"], tool, uv_env, in_place=True)
    environment.install(
        slot, job["packages"], tool, uv_env, {**resolved, "format": FORMAT, "id": "only"}, in_place=True
    )
    return slot.environment(job["packages"])


def _message(end: Ending) -> str:
    """Returns the message, cut to Kubernetes' limit. Masking can lengthen an error."""
    while len(text := json.dumps(end)) > _MESSAGE_LIMIT and "error" in end:
        texts = cast("dict[str, str]", end["error"])
        longest = max(("text", "frames", "origin"), key=lambda key: len(texts.get(key, "")))
        texts[longest] = texts[longest][: len(texts[longest]) // 2]
    return text


def main() -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # process 1 has no default handler
    job = cast("Job", files.read_json(f"{CODE}/job.json"))
    for_pods = cast("PodJob", {**job, **(files.read_json(f"{CODE}/setup.json") or {})})
    slot, step = Slot(WORK, job["code"], 0), sys.argv[1]
    try:
        if step == OUTPUT:
            end = log_output()
        else:
            end = _checkout(slot, for_pods) if step == "checkout" else Pod(job, for_pods).run(slot, _environment)
    except (WorkerError, OSError) as error:
        print(error, file=sys.stderr)
        end = {"setup": str(error)[-1500:], "exit_code": 1}
    with contextlib.suppress(OSError), open(MESSAGE, "w") as file:
        file.write(_message(end))
    if step == "run":
        with contextlib.suppress(OSError):
            open(OVER, "w").close()
    # The failure policy also judges the pods that a suspension has deleted, if it sees them ended. It ignores this code.
    if "restart" in end or "may_be_suspended" in end:
        return RESTART
    # A job that was told to stop is no success, even if it saved its state and exited with 0.
    code = end["exit_code"]
    code = 128 - code if code < 0 else code or int("stopped" in end or "failure" in end)
    return ALL_TOLD if code and end.get("all_told") else 1 if code in (ALL_TOLD, RESTART) else code


if __name__ == "__main__":
    sys.exit(main())
