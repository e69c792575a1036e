"""The command's verbs, and the headings of their help. Each but `init` and `kernel` runs the playbook of its name."""

from __future__ import annotations

from typing import NamedTuple

from ._flags import COMMON

_LAUNCH_HEADINGS = {
    "Options": "local pod detach replace name config env with timeout dry_run json",
    "What runs": "script module command expand secret env_file failed",
    "Code": "commit repo include fetch",
    "Packages": "python requirements extra group uv_args post_install image",
    "Results": "metric output logs_dir store label profile",
    "Queueing and recovery": "queue priority sweep grid restarts notify recover unattended down_after",
    "Stopping": "stop_on_nan stall_timeout hang_timeout heartbeat_timeout grace force",
    "Chips": "chips_per_process independent chips framework no_compile_cache",
}
_WHERE = "inventory pod zone project local accelerator_type store"
_OWN_HEADINGS = {"run": _LAUNCH_HEADINGS, "rerun": _LAUNCH_HEADINGS}


class Verb(NamedTuple):
    help: str
    flags: str
    examples: tuple[str, ...]
    usage: str = ""  # its arguments, as the help shows them
    first: str | None = None  # the variable that takes the first argument
    rest: str | None = None  # and the one that takes the others
    offline: bool = False  # it needs no inventory


_CODE = "commit repo include fetch python requirements with extra group uv_args post_install"
_START = (
    "name label detach replace force queue priority restarts restart_on notify recover unattended down_after discard env_file "
    "metric stop_on_nan logs_dir json dry_run"
)
_SESSION = (
    f"session_timeout name label queue priority {_CODE} env env_file secret output timeout chips_per_process independent "
    "chips framework logs_dir"
)

VERBS = {
    "run": Verb(
        "Run a script on every worker, show its output, collect its logs and report how the run ended.",
        f"script module command config {_CODE} env expand secret output {_START} sweep grid timeout stall_timeout "
        "hang_timeout step_program heartbeat_timeout grace chips_per_process independent chips framework image "
        "profile no_compile_cache",
        (
            "run --local train.py",
            "run train.py --config cfg.yaml -- --steps 1000",
            "run --tpu-name my-tpu -z us-central1-a --commit abc123 -d train.py",
        ),
        "SCRIPT [-- ARGS]",
        first="script",
        rest="script_args",
    ),
    "status": Verb(
        "Show a run's state, and the cause if it failed.",
        "all all_pods json",
        ("status", "status --all --json"),
        "[RUN]",
        "run",
    ),
    "logs": Verb(
        "Show a run's logs.",
        "follow tail worker process attempt daemon logs_dir",
        ("logs -f", "logs --process 0 --tail 50"),
        "[RUN]",
        "run",
    ),
    "wait": Verb(
        "Wait for a run to end, collect its logs and output, and report how it ended.",
        "wait_timeout down_after discard logs_dir json",
        ("wait", "wait --timeout 2h"),
        "[RUN]",
        "run",
    ),
    "collect": Verb(
        "Download a run's logs, record and output files.",
        "worker logs_dir json dry_run",
        ("collect", "collect -w 0 --logs-dir results"),
        "[RUN]",
        "run",
    ),
    "cancel": Verb(
        "Stop a run, and return once its chips are free.",
        "grace force logs_dir json dry_run",
        ("cancel", "cancel --grace 2m"),
        "[RUN]",
        "run",
    ),
    "rerun": Verb(
        "Run the same code and packages again, with the same arguments or new ones.",
        f"{_START} failed expand output no_compile_cache",
        ("rerun", "rerun -d --replace", "rerun baseline --name faster -- --lr 0.5"),
        "[RUN] [-- ARGS]",
        first="run",
        rest="rerun_args",
    ),
    "runs": Verb(
        "List this project's runs. No pod has to be up.",
        "runs_state runs_owner runs_last sort since until all_projects repo json",
        ("runs", "runs --state failed -n 5", "runs --all-projects --json"),
        offline=True,
    ),
    "metrics": Verb(
        "Plot the metrics of runs or sweeps in the terminal, or print their values.",
        "metric follow json csv logs_dir",
        ("metrics -f", "metrics baseline faster --metric val_loss", "metrics --csv"),
        "[RUN...]",
        first="run",
        rest="other_run",
    ),
    "tensorboard": Verb(
        "Open TensorBoard on runs or sweeps, and keep fetching the data of those that are still running.",
        "tensorboard_port logs_dir",
        ("tensorboard", "tensorboard baseline faster --port 6007"),
        "[RUN...]",
        first="run",
        rest="other_run",
    ),
    "report": Verb(
        "Write one HTML file about a run or a sweep, to send to a colleague.",
        "page repo logs_dir",
        ("report", "report baseline -o baseline.html"),
        "[RUN]",
        "run",
    ),
    "usage": Verb(
        "Add up the runs' chip-hours and cost, and show the pods' idle hours. No pod has to be up.",
        "by since until audit json csv",
        ("usage --since 2026-12-01", "usage --since 7d --by pod", "usage --by label:team --csv", "usage --audit"),
        offline=True,
    ),
    "diff": Verb(
        "Show what differs between two runs, or between a run and your working tree. No pod has to be up.",
        "repo json",
        ("diff baseline", "diff baseline faster"),
        "[RUN [RUN]]",
        first="run",
        rest="other_run",
        offline=True,
    ),
    "recover": Verb(
        "If a run was preempted, recreate its pod and restart the run. The command is safe to repeat.",
        "recover env_file logs_dir json dry_run",
        ("recover", "recover 20261225-093000-1a2b3c --recover 5"),
        "[RUN]",
        "run",
    ),
    "stacks": Verb(
        "Show every task's Python stack without stopping the run. "
        "Equal stacks are shown once, and the odd one out first.",
        "worker json",
        ("stacks", "stacks -w 2"),
        "[RUN]",
        "run",
    ),
    "top": Verb("Watch each worker's state, step rate and load.", "json", ("top", "top --json"), "[RUN]", "run"),
    "debug": Verb(
        "Attach to a task that is paused at a breakpoint.", "worker", ("debug", "debug -w 2"), "[RUN]", "run"
    ),
    "shell": Verb(
        "Open a Python prompt that runs on every worker, or attach to your open session. Input can also be piped in.",
        f"{_SESSION} replace force",
        ("shell", "shell --local --with matplotlib", "shell < explore.py"),
        "[RUN]",
        "run",
    ),
    "kernel": Verb(
        "Install a Jupyter kernel that runs each cell on every worker. The flags mean the same as for `shell`.",
        _SESSION,
        ("kernel install", "kernel install --pod my-tpu --queue"),
        "install",
        "action",
    ),
    "profile": Verb(
        "Capture profiler traces from a running job, and save them in the layout that XProf reads.",
        "seconds view view_port worker logs_dir json",
        ("profile --seconds 10", "profile --view"),
        "[RUN]",
        "run",
    ),
    "init": Verb(
        "Write inventory.tpu.yml from flags and gcloud's settings.",
        "",
        ("init --pod my-tpu -z us-central2-b", "init --local"),
    ),
    "up": Verb(
        "Create a pod, or replace a dead one (preempted, for instance), and wait until its workers answer over SSH.",
        "topology slices spot reserved reservation flex_start max_run_duration queued runtime_version "
        "network subnetwork internal_ips service_account label "
        "network_tag metadata scope os_login shielded_vm encryption_key "
        "data_disk startup_script down_when_idle notify up_timeout json dry_run",
        ("up --pod my-tpu --accelerator-type v5e-16 --spot -z us-west4-a,us-east1-c", "up --queued"),
    ),
    "down": Verb(
        "Collect the logs from a pod, and then delete the pod.",
        "yes force dead idle discard notify logs_dir dry_run",
        ("down --pod my-tpu", "down --dead -y", "down --idle 2h --dry-run"),
    ),
    "ls": Verb(
        "List the pods and queued resources of every zone, and who is using them.",
        "json",
        ("ls", "ls -p my-project --json"),
    ),
    "drain": Verb(
        "Stop new runs from starting on a pod, for instance before maintenance. "
        "The running job finishes, and queued runs keep their places.",
        "reason wait wait_timeout all_pods json dry_run",
        ("drain --reason 'kernel upgrade' --wait",),
    ),
    "undrain": Verb("Let runs start on a drained pod again.", "all_pods json dry_run", ("undrain",)),
    "doctor": Verb(
        "Check a pod, and say how to fix what is wrong.",
        "collective report all_pods json",
        ("doctor", "doctor --collective"),
    ),
    "setup": Verb(
        "Install uv, the code and its packages on the workers, without starting a run.",
        f"script {_CODE} image host env_file replace force dry_run",
        ("setup", "setup train.py --commit main"),
        "[SCRIPT]",
        "script",
    ),
    "free": Verb(
        "Show which processes hold the chips, and kill those that your runs left behind.",
        "worker chips force json dry_run",
        ("free --dry-run", "free --force"),
    ),
    "exec": Verb(
        "Run a command on the workers, in their home folders.",
        "worker in_project all_pods json dry_run",
        ("exec -- uptime", "exec -w 1-3 -- 'df -h | grep /mnt'"),
        "-- COMMAND...",
        rest="argv",
    ),
    "ssh": Verb(
        "Log in to one worker, by default the first.",
        "worker forward ssh_config",
        ("ssh -w 2", "ssh -L 6006", "ssh --config"),
        "[-- COMMAND...]",
        rest="argv",
    ),
    "forward": Verb(
        "Forward a port on this machine's localhost to one worker, by default the first.",
        "worker",
        ("forward 6006", "forward -w 2 9000:8888"),
        "PORT...",
        rest="forward",
    ),
    "cp": Verb(
        "Copy files and folders to or from the workers. A path on the workers starts with a colon. "
        "Downloads go to DESTINATION/worker-N.",
        "worker in_project dry_run",
        ("cp data.bin :data/", "cp :results here"),
        "SOURCE... DESTINATION",
        rest="paths",
    ),
    "prune": Verb(
        "Show the old runs and environments on the workers, and delete them.",
        "older_than worker all_pods yes force json dry_run",
        ("prune --dry-run", "prune --older-than 1d -y"),
    ),
}

# The verbs as `podplay --help` lists them.
GROUPS = {
    "Run a job": "run rerun status logs wait cancel collect recover",
    "Look at results": "runs metrics tensorboard report diff",
    "Explore and debug": "shell kernel top stacks debug profile",
    "Make and delete pods": "init up down ls",
    "Work on the workers": "exec ssh forward cp setup doctor free prune",
    "Operate a fleet": "drain undrain usage",
}


def help_sections(verb: str) -> dict[str, list[str]]:
    """Returns the verb's flags by heading. Each flag is under the first heading that names it."""
    left = list(dict.fromkeys(f"{VERBS[verb].flags} {COMMON}".split()))
    headings = {
        **_OWN_HEADINGS.get(verb, {}),
        "Other options" if verb in _OWN_HEADINGS else "Options": VERBS[verb].flags,
        "Which pod" if VERBS[verb].flags else "Options": _WHERE,
        "Ansible": COMMON,
    }
    found = {}
    for heading, names in headings.items():
        found[heading] = [name for name in dict.fromkeys(names.split()) if name in left]
        left = [name for name in left if name not in found[heading]]
    return {heading: names for heading, names in found.items() if names}
