import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.diagnosis import goodput, restarts, verdict
from ansible_collections.podplay.tpu.plugins.plugin_utils.output import tables

JOB = {
    "run": "r",
    "attempt": 1,
    "owner": "o",
    "pod": "p",
    "created": 1000.0,
    "worker_count": 2,
    "code": {"commit": "c"},
    "entry": {"name": "job.py", "args": []},
    "limits": {"independent": False},
    "chips_per_worker": 4,
    "split": {"chips": None, "chips_per_process": None},
}
# It starts at 1010, compiles for 20 s, and takes its first step at 1035 and its last at 1134.
FLIGHT = {
    "ready": 1014,
    "first": 1015,
    "first_step": 1035,
    "last_step": 1134,
    "first_loop": 1035,
    "last_loop": 1134,
    "steps": 100,
    "step": "f",
    "doing": None,
    "compiling": 20,
    "compiling_before_steps": 20,
    "saving": 0,
    "waited_since_step": 0,
    "blind": False,
}


def record(worker=0, flight=(), skew=0, **times):
    times = {"created": 1009, "started": 1010, "ended": 1135, **times}
    made = {"worker": worker, "state": "succeeded", "stop": None, "tasks": []}
    made.update({key: value + skew for key, value in times.items() if value})
    if flight is not None:
        flight = {**FLIGHT, **dict(flight)}
        tasks = [{"task": 0, "pauses": flight.get("pauses", [])}]
        tallies = goodput.tallies({**made, **flight, "started": 1010, "tasks": tasks}, {0: flight}, times["ended"])
        counts = {"steps": 100 - worker, "steps_per_second": None, "last_output": None, "problem": None}
        made["advance"] = {"seen": times["ended"] + skew, "tallies": tallies, **counts}
    return made


def shares(*records, **job):
    spent = goodput.spent({**JOB, **job}, records)
    assert sum(spent["shares"].values()) == pytest.approx(spent["seconds"])
    return {name: round(seconds) for name, seconds in spent["shares"].items() if round(seconds)}


PLAIN = {"setup": 10, "start": 5, "compile": 20}


@pytest.mark.parametrize(
    ("flight", "ended", "expected"),
    [
        ({}, 1135, {"steps": 100}),
        ({}, 1200, {"steps": 100, "unknown": 65}),
        ({"saving": 30, "hung": 10, "compiling": 25}, 1135, {"compile": 25, "steps": 55, "saves": 30, "hangs": 10}),
        ({"saving": 30, "waited_since_step": 30}, 1175, {"steps": 100, "saves": 30, "unknown": 10}),
        ({"saving": 30}, 1175, {"steps": 70, "saves": 30, "unknown": 40}),
        ({"hung": 300, "hang": {"kind": "stopped"}}, 1435, {"steps": 100, "hangs": 300}),
        ({"hung": 270, "hang": {"kind": "stopped"}, "stop": {"time": 1405}}, 1435, {"steps": 100, "hangs": 300}),
        (
            {"hung": 300, "hang": {"kind": "stopped"}, "saving": 300, "waited_since_step": 300},
            1435,
            {"steps": 100, "hangs": 300},
        ),
        ({"first_step": 1100}, 1135, {"steps": 100}),
        ({"pauses": [(1050, 1090)]}, 1135, {"steps": 60, "unknown": 40}),
        ({"pauses": [(1011, 1014), (1140, 1190)]}, 1200, {"start": 2, "steps": 100, "unknown": 68}),
        ({"compiling": 2, "compiling_before_steps": 2}, 1135, {"steps": 100}),
        ({"blind": True}, 1135, {"unknown": 100}),
    ],
)
def test_planted_delays_land_in_their_shares(flight, ended, expected):
    # Only one worker saves or knows of the hang, and the other's clock is an hour off.
    assert shares(
        record(0, flight, ended=ended),
        record(1, {"blind": "blind" in flight}, 3600, ended=ended),
    ) == {**PLAIN, **expected}


def test_independent_tasks_do_not_wait_for_each_other():
    found = shares(record(0, {"saving": 40}), record(1), limits={"independent": True})
    assert (found["saves"], found["steps"]) == (20, 80)


def test_without_a_recorder_the_job_itself_is_unknown():
    assert shares(record(flight=None), None) == {"setup": 10, "unknown": 125}
    assert goodput.spent(JOB, [None, {"worker": 1, "state": "failed", "stop": None, "tasks": []}]) is None
    status = verdict.judge({**JOB, "chips_per_worker": None}, {0: record(flight=None)}, {})
    assert (status["progress"], status["time"]["chip_hours"]) == (None, None)


def test_a_queue_costs_no_chip_hours():
    queued = record(flight=None, created=1002, turn=1502, started=1510, ended=1952)
    assert shares(queued, queue=True) == {"setup": 8, "queue": 502, "unknown": 442}
    assert goodput.spent({**JOB, "queue": True}, [queued])["chip_hours"] == 1
    cancelled = record(flight=None, created=1002, started=None, ended=1300)
    assert shares(cancelled, queue=True) == shares(cancelled, trial={"shares": False}) == {"queue": 300}
    assert goodput.spent({**JOB, "queue": True, "split": {"chips": [0, 1]}}, [queued])["chip_hours"] == 0.25


def following(job, records, created, restarted=False):
    earlier = restarts.earlier_than_next(job, verdict.judge(job, dict(enumerate(records)), {}), restarted=restarted)
    return {**job, "attempt": job["attempt"] + 1, "created": created, "earlier": earlier}


def test_restarts_and_recoveries_add_up():
    second, restarted = following(JOB, [record()], 1136, restarted=True), record(skew=200, created=940, turn=1000)
    assert shares(restarted, **second) == {"setup": 10, "start": 10, "compile": 40, "steps": 200, "restarts": 75}
    third, recovered = following(second, [restarted], 2000), record(skew=1000)
    assert shares(recovered, **third) == {"setup": 10, "start": 15, "compile": 60, "steps": 300, "restarts": 750}
    assert goodput.spent(third, [recovered])["chip_hours"] == pytest.approx(8 * (135 + 195 + 135) / 3600, abs=1e-5)
    assert shares(record(), **{**third, "attempt": 1, "created": 1000}) == {**PLAIN, "steps": 100}
    assert [each["attempt"] for each in restarts.in_place(third)] == [1]


def test_an_attempt_whose_records_went_with_its_pod_is_unknown():
    found = shares(record(skew=1000), **following(JOB, [], 2000))
    assert found == {"unknown": 1000, "restarts": 10, "start": 5, "compile": 20, "steps": 100}


def test_the_bar_and_a_short_run_s_ending():
    status = verdict.judge(JOB, {0: record(), 1: record(1)}, {})
    assert status["progress"]["steps"] == 99
    assert tables.time_bar_at_the_end(status).splitlines() == [
        "Time: 2 min 15 s, 0.3 chip-hours",
        "░" * 5 + "▒" * 3 + "▓" * 11 + "█" * 53,
        "░ set-up 10 s (7%)   ▒ start 5.0 s (4%)   ▓ compile 20 s (15%)",
        "█ steps 1 min 40 s (74%)",
    ]
    short = verdict.judge(JOB, {0: record(flight=None, ended=1012)}, {})
    assert tables.time_bar(short) and not tables.time_bar_at_the_end(short)


def test_the_wait_in_the_queue_stays_out_of_the_bar():
    def bar(**times):
        return tables.time_bar(
            verdict.judge({**JOB, "queue": True}, {0: record(flight=None, created=1000, **times)}, {})
        )

    title, cells, *_ = bar(turn=29800, started=29810, ended=29840).splitlines()
    assert (title, cells) == ("Time: 40 s, 0.0889 chip-hours, and 8 h in the queue", "░" * 18 + "?" * 54)
    assert bar(started=None, ended=1300) == "Time: 5 min in the queue"


def test_the_pace_is_steady_between_rare_steps_and_falls_when_they_stop():
    recent = goodput.RecentStepRate()

    def at(now, steps, last, program="f"):
        return recent.read({**FLIGHT, "first_step": 0, "steps": steps, "last_step": last, "step": program}, now)

    assert [at(1, 1, 0), at(21, 2, 20), at(39, 2, 20), at(120, 2, 20)] == [None, 0.05, 0.05, 0.01]
    assert [at(now, 10 * now, now) for now in range(121, 130)][-1] == 10
    assert at(130, 1301, 130, program="g") == 10
    assert goodput.mean_step_rate({**FLIGHT, "blind": True}, None) is None
