"""A run of the released code is cancelled even if its supervisor is frozen."""

import signal

from tests.support.jobs import CHECKPOINTING
from tests.support.pods import alive, below, send


def test_a_frozen_run_is_woken_for_its_grace_and_cancelled(release, user, pod):
    run = release.used_by(user).start(CHECKPOINTING)
    pod.until_all_print(run, "up")
    guard = pod[0].record(run)["guard_pid"]
    frozen = [guard, *below(guard)]
    send(frozen, signal.SIGSTOP)
    assert "The supervisor on worker 0 is stopped" in user.podplay("status").err
    assert "is cancelled" in user.podplay("cancel").err
    assert not any(map(alive, frozen))
    assert all("saved" in host.log(run) for host in pod.hosts)
