"""The barrier of a Kubernetes Job's pods, over loopback."""

import contextlib
import socket
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.kubernetes import barrier
from ansible_collections.podplay.tpu.plugins.module_utils.system.files import WorkerError

from tests.support.pods import eventually, free_port

HERE, KEY = "127.0.0.1", "the run's key"


class Job:
    def __init__(self, count):
        self.count, self.port = count, free_port()
        self.barriers = {}

    def start(self, worker, packages="same"):
        """Returns the outcome of that pod's wait."""
        outcome, self.barriers[worker] = Future(), barrier.Barrier(worker, self.count, HERE, HERE, self.port, KEY)

        def meet():
            try:
                outcome.set_result(self.barriers[worker].meet(packages))
            except WorkerError as error:
                outcome.set_exception(error)

        threading.Thread(target=meet, daemon=True).start()
        return outcome

    def connect(self):
        """Returns a connection and its challenge. By then the leader has read all that was sent before."""

        def attempt():
            with contextlib.suppress(ConnectionRefusedError):
                return socket.create_connection((HERE, self.port), 60)

        link = eventually(attempt)
        return link, barrier._receive(link, 16)

    def greet(self, worker, key=KEY, packages="same", replaying=None):
        link, challenge = self.connect()
        greeting = barrier._GREETING.pack(worker, barrier.hashlib.sha256(packages.encode()).digest(), bytes(16))
        link.sendall(greeting + barrier.hmac.digest(key.encode(), (replaying or challenge) + greeting, "sha256"))
        return link


def test_only_each_of_the_runs_own_pods_counts_and_only_once():
    job = Job(3)
    leader = job.start(0)
    silent, old_challenge = job.connect()
    twice = [job.greet(1), job.greet(1)]
    for wrong in ({"key": "another"}, {"key": "another", "packages": "other"}, {"replaying": old_challenge}):
        assert job.greet(2, **wrong).recv(1) == b""
    for number in (0, 3):
        assert job.greet(number).recv(1) == b""
    assert not leader.done()

    for link in twice:  # a pod that has gone counts no longer
        link.close()
    last = job.greet(2)
    assert job.greet(2, key="another").recv(1) == b""
    assert not leader.done()
    first = job.start(1)
    leader.result(60), first.result(60)
    assert last.recv(1)
    assert silent.recv(1) == b""


def test_pods_that_have_met_hear_of_a_failure_and_agree_unless_one_has_gone():
    job = Job(3)
    for outcome in [job.start(worker) for worker in (2, 0, 1)]:
        outcome.result(60)
    assert not any(each.listen() for each in job.barriers.values())
    job.barriers[2].announce(stop := {"kind": "failure", "worker": 2})

    def agree(worker):
        return job.barriers[worker].agree(
            "x" * 99_999 * worker, lambda all: [len(all[n]) for n in range(3)], lambda: True
        )

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(agree, range(3))) == [[0, 99_999, 199_998]] * 3
    assert [each.stop for each in job.barriers.values()] == [stop] * 3
    for link in job.barriers[2]._links:
        link.close()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(agree, range(2))) == [None, None]


def test_pods_with_different_packages_are_refused():
    job = Job(2)
    leader = job.start(0)
    with job.greet(1, packages="other"), pytest.raises(WorkerError, match="different packages"):
        leader.result(60)


def test_a_pod_does_not_start_on_a_strangers_word():
    job = Job(2)
    with socket.create_server((HERE, job.port)) as stranger:
        waiting = job.start(1)
        with stranger.accept()[0] as link:
            link.sendall(b"G" * 48)
            while link.recv(1024):
                pass
    assert not waiting.done()
    job.start(0).result(60), waiting.result(60)
