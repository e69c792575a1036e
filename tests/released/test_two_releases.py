"""Two releases do not share a pod."""

import fcntl
import json

import pytest

RUN = "20260101-000000-abcdef"
CLAIM = {"run": RUN, "owner": "grace", "chips": None}
# As a7ec2f5 writes a live run's claim, and the places of runs that wait.
FILES = {"a.claim": {**CLAIM, "slot": 0}, "a.line": {**CLAIM, "waiting": [{**CLAIM, "number": 1}]}}


@pytest.mark.parametrize(("name", "flags"), [("a.claim", ["--replace", "--force"]), ("a.line", ["--queue"])])
def test_a_pod_on_which_another_release_is_at_work_is_refused(user, pod, name, flags):
    path = pod[0].root / "claims" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(FILES[name]))
    with path.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        said = user.run("", *flags, code=3).err
    assert f"{RUN} of grace" in said and "another release" in said
    assert not list(pod[0].root.glob("runs/*"))
