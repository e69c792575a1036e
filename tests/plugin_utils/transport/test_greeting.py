"""What a new connection costs before its first real request."""

import getpass

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.protocol import calls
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


def test_a_greeting_answers_hello_only_while_it_is_the_latest_news(fleet, monkeypatch):
    sent, request = [], session.Session.request
    monkeypatch.setattr(session.Session, "request", lambda *given: sent.append(given[1]) or request(*given))

    def hello():
        assert fleet.call(calls.HELLO, {}).all() == {0: getpass.getuser()}

    monkeypatch.setattr(session, "_FRESH", 600)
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


def test_a_damaged_list_of_the_agents_files_heals(fleet, tmp_path):
    fleet.call(calls.FIND_RUNS, FIND).all()
    [listing] = tmp_path.glob("root/agent/*/files")
    whole = listing.read_bytes()
    for damaged in (b"", b"\xff\0", b"\0", whole.rpartition(b"\n")[0]):
        fleet.close()
        listing.write_bytes(damaged)
        fleet.call(calls.FIND_RUNS, FIND).all()
        assert listing.read_bytes() == whole
