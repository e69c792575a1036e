"""The command's verbs. Each runs the playbook of its name."""

from __future__ import annotations

from typing import NamedTuple


class Verb(NamedTuple):
    help: str
    flags: str
    examples: tuple[str, ...]
    usage: str = ""  # its arguments, as the help shows them
    first: str | None = None  # the variable that takes the first argument
    rest: str | None = None  # and the one that takes the others


_CODE = "commit repo include fetch python extra group uv_args post_install"
_START = "detach replace force env_file logs_dir json dry_run"

VERBS = {
    "run": Verb(
        "Run a script on every worker, show its output, collect its logs and end with its verdict.",
        f"script module command config {_CODE} env secret {_START} timeout stall_timeout heartbeat_timeout grace "
        "chips_per_process independent chips",
        (
            "run --local train.py",
            "run train.py --config cfg.yaml -- --steps 1000",
            "run --tpu-name my-tpu -z us-central1-a --commit abc123 -d train.py",
        ),
        "[SCRIPT] [-- ARGS...]",
        first="script",
        rest="script_args",
    ),
    "status": Verb("Say how a run stands.", "all json", ("status", "status --all --json"), "[RUN]", "run"),
    "logs": Verb(
        "Show a run's logs.",
        "follow tail worker process logs_dir",
        ("logs -f", "logs --process 0 --tail 50"),
        "[RUN]",
        "run",
    ),
    "wait": Verb(
        "Wait for a run, collect it and end with its verdict.",
        "wait_timeout logs_dir json",
        ("wait", "wait --timeout 2h"),
        "[RUN]",
        "run",
    ),
    "collect": Verb(
        "Bring back a run's logs, record and output.",
        "worker logs_dir json dry_run",
        ("collect", "collect -w 0 --logs-dir results"),
        "[RUN]",
        "run",
    ),
    "cancel": Verb(
        "End a run, and return once its chips are free.",
        "grace force json dry_run",
        ("cancel", "cancel --grace 2m"),
        "[RUN]",
        "run",
    ),
    "rerun": Verb(
        "Run the same code, packages and arguments again.", _START, ("rerun", "rerun -d --replace"), "[RUN]", "run"
    ),
    "setup": Verb(
        "Install uv, the code and its packages, and start nothing.",
        f"script {_CODE} replace force dry_run",
        ("setup", "setup train.py --commit main"),
        "[SCRIPT]",
        "script",
    ),
    "free": Verb(
        "Show who holds the chips, and end what your runs left behind.",
        "worker chips force json dry_run",
        ("free --dry-run", "free --force"),
    ),
}
