"""The states of a run, the format of its records, and the markers of podplay's own processes and claims."""

from __future__ import annotations

from typing import Literal

from .shapes import NUMBER

RunState = Literal["queued", "starting", "running", "stopping", "succeeded", "failed", "cancelled", "preempted", "lost"]
StopKind = Literal[
    "failure", "timeout", "stall", "hang", "diverged", "unattached", "refused", "undone", "supervisor", "cancel", "shutdown",
    "reboot", "lost", "nan",
]  # fmt: skip

FORMAT = 1
MOST_WAITING = 1000
USUAL_GRACE = 30.0  # for a run whose own cannot be read
USUAL_DEBUG_TIMEOUT = 600.0
LIVE_STATES = ("queued", "starting", "running", "stopping")
# The kinds of cause that a host which is taken away can look like from the others.
UNCLEAR_KINDS = ("lost", "unreachable", "unknown", "never_met", "signal", "supervisor", "undone", "chip_fault")

# Why a run was stopped, and the state that this leaves it in.
STATE_AFTER: dict[StopKind, RunState] = {
    "failure": "failed",
    "timeout": "failed",
    "stall": "failed",
    "hang": "failed",
    "diverged": "failed",
    "nan": "failed",
    "unattached": "failed",  # nobody came to a breakpoint
    "refused": "failed",  # its turn came, and it could not start
    "undone": "failed",
    "supervisor": "failed",
    "cancel": "cancelled",
    "shutdown": "preempted",
    "reboot": "preempted",
    "lost": "lost",
}
STOP_SHAPE = {
    "kind": lambda kind: isinstance(kind, str) and kind in STATE_AFTER,
    "grace": (NUMBER, None),
    "worker": (int, None),
    "why": (str, None),
    "hang": (dict, None),
}
DOWN = "`podplay down`"
DELETERS = (DOWN, "`--down-after`", "`--down-when-idle`")  # as their claims name them
ONLY_LOOKING = "only-looking"  # ends the command line of an agent that is no use of the pod, such as that of `ls`
# The daemon's work, in podplay_root.
SUBMISSIONS, HELD, UNSENT, DOWN_AFTER = "daemon/submissions", "daemon/held", "unsent", "down-after/pod.json"
DAEMON_LOG, IDLE_LOG = "daemon.log", "/var/log/podplay-idle.log"  # the first lies in podplay_root
