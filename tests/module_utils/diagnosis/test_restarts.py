import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.diagnosis import restarts
from ansible_collections.podplay.tpu.plugins.module_utils.diagnosis.explanation import explain

from tests.module_utils.diagnosis.test_verdict import JOB, began, record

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
    assert "worker 2" in decide(stop, gone=[2], **how).why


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


@pytest.mark.parametrize(
    "error",
    [
        "OSError: 503",
        "OSError: 503 Service Unavailable: gs://b/shard-7",
        "OSError: [Errno 5] Input/output error: '/gcs/b/shard-7'",
        "ConnectionResetError: [Errno 104] Connection reset by peer",
        "urllib.error.HTTPError: HTTP Error 502: Bad Gateway",
        "urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>",
        "requests.exceptions.ReadTimeout: HTTPSConnectionPool(host='h', port=443): Read timed out.",
        "requests.exceptions.HTTPError: 429 Client Error: Too Many Requests for url: u",
        "google.api_core.exceptions.ServiceUnavailable: 503 GET u",
        "gcsfs.retry.HttpError: We encountered an internal error., 500",
        "ValueError: UNAVAILABLE: Error reading gs://b/k",
        "RuntimeError: the download failed with status code 503",
    ],
)
def test_passing_errors_of_networks_and_storage_are_restarted(error):
    assert decide(began(1), text=error, code=1).restart


@pytest.mark.parametrize(
    "error",
    [
        "OSError: expected 500 rows",
        "FileNotFoundError: [Errno 2] No such file or directory: 'ckpt/500'",
        "ValueError: 503",
        "urllib.error.HTTPError: HTTP Error 404: Not Found",
        "google.api_core.exceptions.Forbidden: 403 GET u/step-500",
        "NameError: name 'ConnectionError2' is not defined",
    ],
)
def test_lasting_errors_are_restarted_only_on_request(error):
    assert "--restart-on any" in decide(began(1), text=error, code=1).why
    assert decide(began(1), {**ALLOWED, "restart_on": "any"}, text=error, code=1).restart


def test_a_timeout_and_a_cancel_are_final_even_then():
    job = {**ALLOWED, "restart_on": "any"}
    assert not decide({"kind": "timeout", "worker": 1, "limit": 5}, job).restart
    assert not decide({"kind": "cancel", "worker": None}, job, state="cancelled").restart


@pytest.mark.parametrize(("how", "advised"), [({"text": "OSError: 503"}, False), ({"text": "", "how": "signal"}, True)])
def test_a_new_pod_is_advised_only_for_what_a_host_may_cause(how, advised):
    job = {**ALLOWED, **decide(began(1), **how).restart, "restarts": 1}
    assert ("recreate the pod" in explain(decide(began(1), job, **how).status)) == advised
