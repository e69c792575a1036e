import itertools

from ansible_collections.podplay.tpu.plugins.module_utils.system import turns
from hypothesis import given
from hypothesis import strategies as st


def queue(*runs):
    """Each run is its owner's letter, a number, and then ! for high priority or ? for low."""
    levels = {"!": "high", "?": "low"}
    return [
        {"run": run, "owner": run[0], "number": n, "since": 10.0 + n, "priority": levels.get(run[-1], "normal")}
        for n, run in enumerate(runs, 1)
    ]


def names(runs):
    return [run["run"] for run in runs]


def test_owners_take_turns_and_priority_comes_before_that():
    waiting = queue("a1", "a2", "a3", "c1?", "b1", "b2", "c2", "a4!")
    assert names(turns.in_order(waiting, {})) == ["a4!", "a1", "b1", "c2", "a2", "b2", "a3", "c1?"]
    assert names(turns.in_order(waiting, {"a": 5.0}))[1:4] == ["b1", "c2", "a1"]  # a has the pod now
    assert names(turns.in_order(waiting, {"a": 5.0, "z": 6.0}))[1:4] == ["a1", "b1", "c2"]


@given(st.lists(st.sampled_from("abcd"), max_size=12), st.sampled_from("abcd"))
def test_runs_start_in_the_order_that_their_places_promise(owners, running):
    waiting, began = queue(*(f"{owner}{n}" for n, owner in enumerate(owners))), {running: 1.0}
    promised, started = names(turns.in_order(waiting, began)), []
    for now in itertools.islice(itertools.count(100.0), len(owners)):
        first, *waiting = turns.in_order(waiting, began)
        began[first["owner"]] = now
        started.append(first["run"])
    assert started == promised
