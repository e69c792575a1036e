"""The supervisor's decisions, alone and as a pod of machines on a bad network."""

import random

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.supervisor import actions as do
from ansible_collections.podplay.tpu.plugins.module_utils.supervisor import decisions as d
from ansible_collections.podplay.tpu.plugins.module_utils.supervisor import events as on

LIMITS = {"timeout": None, "stall_timeout": None, "grace": 6, "failure_grace": 3, "heartbeat_timeout": 8}
TICK = on.Tick(leftovers=False)
CANCEL = {"kind": "cancel", "grace": 6}


class Driven:
    def __init__(self, worker=0, count=3, tasks=(0,), go=True, **limits):
        self.machine = d.Machine(worker, count, list(tasks), {**LIMITS, "independent": False, **limits})
        self.now, self.record, self.done = 100.0, {}, []
        if go:
            self.tell(on.Go(linked=True))

    def tell(self, *events):
        actions = [action for event in events for action in self.machine.step(event, self.now, self.now)]
        for action in actions:
            if isinstance(action, do.Note):
                self.record.update(action.fields)
        self.done += [(self.now, action) for action in actions]
        return actions

    def idle(self, seconds, *each_time):
        for _ in range(int(seconds * 4)):
            self.now += 0.25
            self.tell(*each_time, TICK)

    def did(self, kind):
        return [(when, action) for when, action in self.done if isinstance(action, kind)]

    def stopped_for(self):
        return self.record["stop"]["kind"], self.record["stop"]["worker"]


def test_a_failure_spares_the_failed_task_until_the_grace_is_over():
    one = Driven(tasks=(0, 1))
    one.tell(on.TaskFailed(1), TICK)
    one.idle(3)
    assert one.did(do.Signal) == [(100, ([0], False)), (103, ([0, 1], True))]
    one.tell(on.TaskEnded(0), on.TaskEnded(1), TICK)
    assert (one.record["state"], one.record["stop"]["task"]) == ("failed", 1)


def test_the_first_reason_stands_and_a_cancel_only_hastens():
    one = Driven()
    one.tell(on.Trouble("shutdown"), on.Stop({**CANCEL, "grace": 60}), on.Stop({**CANCEL, "grace": 1}), TICK)
    one.idle(1)
    assert one.did(do.Signal)[-1] == (101, ([0], True))
    one.tell(on.TaskEnded(0), TICK)
    assert one.record["state"] == "preempted"


def test_deaf_tasks_are_dismissed_once_no_task_of_the_job_is_saving():
    deaf = do.Send({"deaf": True})
    hub = Driven(tasks=(0, 1))
    hub.tell(on.Stop(CANCEL), TICK, on.TaskDeaf(0), on.PeerDeaf(1), TICK, on.TaskEnded(1), TICK)
    assert not hub.did(do.Dismiss)
    assert hub.tell(on.PeerDone(2), TICK, TICK) == [deaf, do.Dismiss([0])]

    other = Driven(worker=1, tasks=(0, 1))
    assert deaf not in other.tell(on.TaskFailed(1), TICK, on.TaskDeaf(0), TICK)
    assert other.tell(on.TaskEnded(1), TICK, TICK) == [deaf]
    assert other.tell(on.PeerDeaf(0), TICK) == [do.Dismiss([0])]

    apart = Driven(tasks=(0, 1), independent=True)
    assert do.Dismiss([1]) in apart.tell(on.Stop(CANCEL), TICK, on.TaskDeaf(1), TICK)


@pytest.mark.parametrize(
    ("count", "linked", "events"),
    [
        (1, True, [on.Trouble("shutdown")]),
        (1, True, [on.Stop(CANCEL), on.Trouble("shutdown")]),
        (2, True, [on.PeerGone(1)]),
        (2, False, [on.PeerGone(1), on.Stop(CANCEL)]),
    ],
)
def test_a_shutdown_and_workers_that_cannot_be_heard_leave_the_whole_grace(count, linked, events):
    one = Driven(count=count, go=False, failure_grace=6)
    one.tell(on.Go(linked), *events, TICK, on.TaskDeaf(0))
    one.idle(6)
    assert one.did((do.Dismiss, do.Signal)) == [(100, ([0], False)), (106, ([0], True))]


def test_a_timeout_takes_the_stacks_before_term():
    one = Driven(count=1, timeout=2)
    one.idle(3)
    assert [when for when, _ in one.did((do.DumpStacks, do.Signal))] == [102, 103]


def test_a_stall_needs_every_worker_quiet():
    hub = Driven(count=2, stall_timeout=1)
    hub.idle(10, on.Output(1, ago=0))
    assert hub.record["state"] == "running"
    hub.idle(4, on.Output(1, ago=50))
    assert hub.stopped_for() == ("stall", 0)


def test_a_start_that_is_undone_starts_nothing():
    one = Driven(go=False)
    one.tell(on.Trouble("undone"), on.Go(linked=True), TICK)
    assert (one.record["state"], one.did(do.Start)) == ("failed", [])


@pytest.mark.parametrize(("linked", "state"), [(True, "stopping"), (False, "running")])
def test_a_link_that_broke_before_the_start_counts_only_if_the_run_relies_on_it(linked, state):
    hub = Driven(go=False)
    hub.tell(on.PeerGone(2), TICK, on.Go(linked), TICK)
    assert hub.record["state"] == state


def test_leftovers_get_a_moment_before_the_worker_is_done():
    one = Driven(worker=1)
    one.tell(on.TaskEnded(0))
    for _ in range(3):
        one.tell(on.Tick(leftovers=True))
        one.now += 1
    assert one.did(do.Sweep) == [(100, (False,)), (102, (True,))]
    assert [when for when, sent in one.did(do.Send) if "done" in sent.message] == [102]


@pytest.mark.parametrize(("saves_for", "killed_at"), [(0, 103), (4, 104.25), (60, 106)])
def test_a_save_on_any_worker_holds_back_the_kill_for_the_runs_grace(saves_for, killed_at):
    hub = Driven()
    hub.tell(on.TaskFailed(0), on.Saving(2, True), TICK)
    hub.idle(saves_for)
    hub.idle(6, on.Saving(2, False))
    assert hub.did(do.Signal)[0] == (killed_at, ([0], True))
    assert [sent.message["saving"] for _, sent in hub.did(do.Send) if "saving" in sent.message] == [True, False]


def test_a_cancel_ends_a_save_when_its_own_grace_is_over():
    one = Driven()
    one.tell(on.TaskFailed(0), on.Saving(0, True), TICK, on.Stop({**CANCEL, "grace": 1}))
    one.idle(2)
    assert one.did(do.Signal)[0] == (101, ([0], True))


@pytest.mark.parametrize("reason", [on.Stop(CANCEL), on.Saving(1, True)])
def test_leftovers_have_the_grace_in_a_stop_and_while_they_save(reason):
    one = Driven(worker=1)
    one.tell(reason, on.TaskEnded(0))
    for _ in range(8):
        one.tell(on.Tick(leftovers=True))
        one.now += 1
    assert one.did(do.Sweep) == [(100, (False,)), (106, (True,))]


def test_a_silent_worker_is_lost_but_our_own_pause_is_nobodys_silence():
    hub = Driven(stall_timeout=20)
    hub.now += 60
    hub.idle(7, on.Output(1, 0))
    assert hub.record["state"] == "running"
    hub.idle(2, on.Output(1, 0))
    assert hub.stopped_for() == ("lost", 2)


def test_a_worker_that_was_given_up_while_it_paused_blames_itself():
    hub = Driven()
    hub.now += 9
    hub.tell(on.PeerGone(1), TICK, on.TaskEnded(0), TICK)
    assert (hub.record["state"], hub.stopped_for()) == ("lost", ("lost", 0))


def test_a_loss_that_cuts_nothing_short_is_no_failure():
    finished = Driven(worker=1)
    finished.tell(on.TaskEnded(0))
    finished.idle(9)
    assert (finished.record["state"], "stop" in finished.record) == ("succeeded", False)
    paused = Driven(worker=1)
    paused.now += 9
    paused.tell(on.PeerGone(0), on.TaskEnded(0), TICK)
    assert paused.record["state"] == "succeeded"


class Simulated(Driven):
    """A worker with one task, which ends by itself, or with 0 soon after TERM, or only by KILL."""

    def __init__(self, number, count, dice, independent):
        super().__init__(number, count, independent=independent)
        self.number, self.dice = number, dice
        self.ends_at, self.fails = 100 + dice.uniform(0, 20), dice.random() < 0.15
        self.stubborn, self.cut_short, self.task_over = dice.random() < 0.5, False, False
        self.paused_until, self.inbox = 0, []

    def turn(self):
        events = [event for due, event in self.inbox if due <= self.now]
        self.inbox = [(due, event) for due, event in self.inbox if due > self.now]
        if self.now >= self.ends_at:
            self.task_over = True
            events += [on.TaskFailed(0)] * (self.fails and not self.cut_short) + [on.TaskEnded(0)]
        actions = self.tell(*(event for event in events for _ in range(self.dice.choice([1, 1, 2]))), TICK)
        for action in actions:
            if isinstance(action, do.Signal):
                self.cut_short = True
                if action.kill or not self.stubborn:
                    self.ends_at = self.now
        return actions


def as_event(sender, message):
    if "stop" in message:
        return on.Stop(message["stop"])
    return on.Output(sender, message["beat"]) if "beat" in message else on.PeerDone(sender)


def simulate(dice, weather):
    count, independent = dice.randint(1, 4), dice.random() < 0.2
    pod = [Simulated(number, count, dice, independent) for number in range(count)]
    links = {pair: 0 for n in range(1, count) for pair in ((0, n), (n, 0))}  # when each one's last message arrives

    def post(sender, receiver, event):
        if (sender, receiver) in links and not (weather == "lossy" and dice.random() < 0.3):
            late = pod[sender].now + dice.uniform(0, 12 if weather == "lossy" else 1)
            links[sender, receiver] = late if weather == "lossy" else max(late, links[sender, receiver])
            pod[receiver].inbox.append((links[sender, receiver], event))

    if dice.random() < 0.2:
        dice.choice(pod).inbox.append(
            (
                100 + dice.uniform(0, 20),
                dice.choice([on.Stop(CANCEL), on.Trouble("shutdown"), on.Trouble("supervisor")]),
            )
        )
    sleeper, sleeps_at = dice.choice(pod), 100 + dice.randrange(80) / 4
    for quarter in range(400):
        for worker in [worker for worker in pod if not worker.machine.ended]:
            worker.now = 100 + quarter / 4
            if weather != "fair" and worker is sleeper and worker.now == sleeps_at:
                worker.paused_until = worker.now + dice.uniform(0, 25)
            if worker.now < worker.paused_until:
                continue
            actions = worker.turn()
            for other in range(count):
                for action in actions:
                    if isinstance(action, do.Send):
                        post(worker.number, other, as_event(worker.number, action.message))
                    elif isinstance(action, do.Unlink) and action.worker == other:
                        post(worker.number, other, on.PeerGone(worker.number))
                        links.pop((worker.number, other), None)
                if worker.machine.ended:
                    post(worker.number, other, on.PeerGone(worker.number))
    return pod, independent


@pytest.mark.parametrize("weather", ["fair", "pauses", "lossy"])
def test_the_promises_hold_through_lost_late_and_repeated_events(weather):
    seen = set()
    for seed in range(200):
        pod, independent = simulate(random.Random(seed), weather)
        states = {worker.record["state"] for worker in pod}
        kinds = {worker.record["stop"]["kind"] for worker in pod if "stop" in worker.record}
        seen |= states
        for worker in pod:
            assert worker.machine.ended and worker.task_over, seed
            assert len(worker.did(do.Start)) == 1, seed
            assert len([note for _, note in worker.did(do.Note) if "stop" in note.fields]) <= 1, seed
            assert worker.tell(on.Stop(CANCEL), TICK) == [], seed
            if worker.record["state"] == "succeeded":
                assert not worker.cut_short and not worker.fails, seed
                assert worker.record.get("stop", {"kind": "lost"})["kind"] == "lost", seed
            for when, signal in worker.did(do.Signal):
                stopped = next(at for at, note in worker.did(do.Note) if "stop" in note.fields)
                assert when >= stopped + signal.kill * worker.record["stop"]["grace"], seed
        if kinds <= {"lost"} and not any(worker.fails or worker.cut_short for worker in pod):
            assert states == {"succeeded"}, seed
        if independent:
            assert not kinds & {"failure", "lost"}, seed
        elif weather == "fair":
            assert "lost" not in kinds, seed
            if stops := [worker.record["stop"]["time"] for worker in pod if "stop" in worker.record]:
                assert max(worker.record["ended"] for worker in pod) <= min(stops) + 3 + LIMITS["grace"], seed
    assert seen >= {"succeeded", "failed", "cancelled", "preempted"} | ({"lost"} if weather != "fair" else set())
