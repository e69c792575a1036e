import pytest
from ansible_collections.podplay.tpu.plugins.plugin_utils import verdict

JOB = {"run": "r", "attempt": 1, "worker_count": 3, "code": {"commit": "c"}, "pod": "p", "owner": "o", "created": 0}
JOB["entry"] = {"name": "train.py"}
ECHO = "The following tasks are unhealthy (stopped sending heartbeats):\n/job:jax_worker/replica:0/task:0"


def record(worker, stop=None, state="failed", code=-9, text=None, how="exception", at=1, late=False, **more):
    task = {"task": worker, "log": "", "exit_code": code, "process": worker, "peer": (worker + 1) % 3}
    if text is not None:
        trace = "Traceback (most recent call last):\n  File x\n" if how == "exception" else ""
        task.update(failure=how, excerpt=trace + text, failed_at=at, after_stop=late)
    return {"worker": worker, "state": state, "stop": stop, "tasks": [task], **more}


def judge(*records, unreachable=()):
    return verdict.judge(JOB, {each["worker"]: each for each in records}, dict.fromkeys(unreachable, "down"))


def began(worker):
    return {"kind": "failure", "worker": worker, "task": worker}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (
            "RuntimeError: Unable to initialize backend 'tpu': ABORTED: The TPU is already in use by process with pid 7",
            "tpu_held",
        ),
        ("RuntimeError: TPU initialization failed: open(/dev/vfio/2): Device or resource busy", "tpu_held"),
        ("E: RESOURCE_EXHAUSTED: XLA:TPU compile permanent error. Ran out of memory in memory space hbm", "hbm"),
        ("E: Ran out of memory in memory space vmem", "vmem"),
        ("MemoryError", "host_memory"),
        ("OSError: [Errno 28] No space left on device", "disk_full"),
        ("E: Unexpected PJRT_Plugin_Attributes_Args size: expected 32", "packages"),
        ("RuntimeError: Unable to initialize backend 'tpu': Failed to get global TPU topology", "image"),
        ("ValueError: Could not open the log file '/tmp/tpu_logs/x': Permission denied", "exception"),
    ],
)
def test_root_signatures(text, kind):
    cause = judge(record(0, began(1)), record(1, began(1), text=text), record(2, began(1)))["cause"]
    assert (cause["worker"], cause["kind"], cause["summary"]) == (1, kind, text)


def test_an_echo_that_came_first_is_not_the_cause():
    echo = "E: UNKNOWN: Gloo all-reduce failed: Connection closed by peer"
    killed = record(2, began(0), text="step 4", how="signal", at=2, late=True)
    status = judge(record(0, began(0), text=echo), record(1, began(0), text=echo), killed)
    assert (status["cause"]["worker"], status["cause"]["echoes"]) == (2, [0, 1])
    assert "errors on workers 0-1 are only echoes" in verdict.explain(status)


def test_an_earlier_warning_does_not_make_an_exception_an_echo():
    failed = record(0, began(0), text="KeyError: 1")
    failed["tasks"][0]["excerpt"] = (
        "TPU backend initialization is taking more than 60.0 seconds\n" + failed["tasks"][0]["excerpt"]
    )
    assert judge(failed, record(1, began(0)), record(2, began(0)))["cause"]["summary"] == "KeyError: 1"


def test_with_only_echoes_the_suspect_is_the_worker_of_the_process_that_they_name():
    aborted = [record(n, began(0), code=-6, text=ECHO, how="signal") for n in (0, 1)]
    cause = judge(*aborted, record(2, began(0)))["cause"]
    assert (cause["worker"], cause["kind"], cause["suspects"]) == (None, "unknown", [2])


def test_workers_that_never_met():
    waited = [
        record(n, began(0), text="E: DEADLINE_EXCEEDED /tensorflow.CoordinationService/RegisterTask") for n in (0, 2)
    ]
    cause = judge(*waited, record(1, began(0)))["cause"]
    assert (cause["kind"], cause["suspects"]) == ("never_met", [1])


def test_a_bug_before_a_shutdown_is_a_bug_and_a_crash_in_one_is_not():
    others = [record(n, began(0), shutdown=1) for n in (1, 2)]
    assert judge(record(0, began(0), text="KeyError: 1"), *others)["state"] == "failed"
    assert judge(record(0, began(0), code=-11, text="", how="signal"), *others)["state"] == "preempted"


def test_a_missing_or_unreachable_worker_is_never_success():
    fine = [record(n, state="succeeded", code=0) for n in range(3)]
    assert verdict.exit_code(judge(*fine)) == 0
    assert verdict.exit_code(judge(*fine[:2])) == 1
    assert verdict.exit_code(judge(*fine, unreachable=[2])) == 4
