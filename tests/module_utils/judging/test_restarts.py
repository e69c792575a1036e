import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.judging import restarts

from tests.module_utils.judging.test_verdict import JOB, began, record

ALLOWED = {**JOB, "restarts": 2}


def decide(stop, job=ALLOWED, gone=(), state="failed", **how):
    records = {n: record(n, stop, state, started=0, ended=100, **(how if n == 1 else {})) for n in range(3)}
    return restarts.decide(job, {n: each for n, each in records.items() if n not in gone}, gone, 60, now=200)


@pytest.mark.parametrize(
    ("stop", "how"),
    [
        (began(1), {"text": "", "how": "signal", "code": -11}),
        (began(1), {"text": "", "how": "exit", "code": 139}),
        (began(1), {"text": "E: UNKNOWN: Gloo all-reduce failed: Connection closed by peer"}),
        ({"kind": "stall", "worker": 1, "limit": 5}, {}),
        ({"kind": "supervisor", "worker": 1}, {}),
    ],
)
def test_what_may_pass_is_restarted(stop, how):
    restart = decide(stop, **how).restart
    assert (restart["attempt"], restart["restarted"], restart["earlier"][0]["lasted"]) == (2, 1, 100)
    assert not decide(stop, {**ALLOWED, "restarted": 2}, **how).restart
    assert decide(stop, gone=[2], **how).why == "It was not restarted, as worker 2 did not come back."


@pytest.mark.parametrize(
    ("stop", "how"),
    [
        (began(1), {"text": "ValueError: Connection closed by peer", "code": 1}),
        (began(1), {"text": "", "how": "exit", "code": 3}),
        (began(1), {"text": "E: RESOURCE_EXHAUSTED: E1000: CompileTimeHbmOom", "code": 1}),
        ({"kind": "timeout", "worker": 1, "limit": 5}, {}),
        ({"kind": "cancel", "worker": None}, {"state": "cancelled"}),
        ({"kind": "shutdown", "worker": 1}, {"state": "preempted", "shutdown": 1}),
    ],
)
def test_nothing_else_is(stop, how):
    assert not decide(stop, **how).restart
