"""What a new connection costs before its first real request."""

import getpass

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.protocol import calls
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.pod import Pod, Worker
from ansible_collections.podplay.tpu.plugins.plugin_utils.transport import session
from ansible_collections.podplay.tpu.plugins.plugin_utils.transport.fleet import Fleet

from tests.support.pods import WORKER_PYTHON

FIND = {"run": None, "owner": "", "history": True}


@pytest.fixture
def fleet(tmp_path):
    config = {"root": str(tmp_path / "root"), "home": str(tmp_path), "environment": {}, "claim_dir": None}
    workers = [Worker(0, "", None, None, [WORKER_PYTHON], None, config, "")]
    made = Fleet(Pod("local", workers, 1, "cpu", False, None, None, 1, None))
    yield made
    made.close()


@pytest.fixture
def sent(monkeypatch):
    """The calls that cost a round trip of their own."""
    names, request = [], session.Session.request
    monkeypatch.setattr(session.Session, "request", lambda *given: names.append(given[1]["call"]) or request(*given))
    monkeypatch.setattr(session, "_FRESH", 600)
    return names


def test_a_greeting_answers_hello_only_while_it_is_the_latest_news(fleet, sent, monkeypatch):
    def hello():
        assert fleet.call(calls.HELLO, {}).all() == {0: getpass.getuser()}

    hello()
    hello()
    assert sent == []
    fleet.call(calls.FIND_RUNS, FIND).all()
    hello()
    assert sent == ["find_runs", "hello"]
    fleet.close()
    monkeypatch.setattr(session, "_FRESH", 0)
    hello()
    assert sent == ["find_runs", "hello", "hello"]


def test_a_first_call_goes_with_the_login_and_an_answer_that_came_ahead_serves_once(fleet, sent, tmp_path):
    fleet.ask_ahead(calls.CLAIMS, lambda worker: {}, after=[calls.FIND_RUNS])
    assert fleet.call(calls.FIND_RUNS, FIND).all() == {0: []}
    assert fleet.call(calls.CLAIMS, {}).all() == {0: {"root": str(tmp_path / "root"), "claims": []}}
    assert sent == []
    fleet.call(calls.CLAIMS, {}).all()
    assert sent == ["claims"]
    for call, request in [(calls.FIND_RUNS, FIND), (calls.LET_GO, {}), (calls.CLAIMS, {})]:
        fleet.call(call, request).all()
    assert sent == ["claims", "find_runs", "let_go", "claims"]


def test_a_call_that_fails_ahead_of_time_fails_only_when_it_is_made(fleet):
    fleet.ask_ahead(calls.CONFIRM, lambda worker: {}, after=[calls.FIND_RUNS])
    assert fleet.call(calls.FIND_RUNS, FIND).all() == {0: []}
    assert list(fleet.call(calls.CONFIRM, {}).refusals) == [0]


def test_a_damaged_list_of_the_agents_files_heals(fleet, tmp_path):
    fleet.call(calls.FIND_RUNS, FIND).all()
    [listing] = tmp_path.glob("root/agent/*/files")
    whole = listing.read_bytes()
    for damaged in (b"", b"\xff\0", b"\0", whole.rpartition(b"\n")[0]):
        fleet.close()
        listing.write_bytes(damaged)
        fleet.call(calls.FIND_RUNS, FIND).all()
        assert listing.read_bytes() == whole


def test_a_failure_that_the_caller_survives_leaves_no_worker_out_of_later_calls(fleet):
    with pytest.raises(PodplayError):
        fleet.require(fleet.call(calls.CONFIRM, {}))
    assert list(fleet.call(calls.CLAIMS, {}).all()) == [0]
