"""Metrics, from the launch to the notice and the curve."""

import json

import pytest
from ansible_collections.podplay.tpu.plugins.plugin_utils.model import metrics
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError

from tests.support.jobs import TRAINS, script
from tests.support.pods import eventually
from tests.support.webhook import Webhook


def test_a_detached_sweep_with_a_diverging_trial_ends_in_a_notice_that_names_the_best(user, pod):
    with Webhook() as hook:
        flags = [
            "--grid",
            "lr=0.1,3,0.4",
            "--stop-on-nan",
            "--restarts",
            1,
            "--restart-on",
            "any",
            "--notify",
            hook.url,
        ]
        sweep = user.start(TRAINS, *flags, "--", "--steps", 5)
        (notice,) = eventually(lambda: hook.bodies, 120)
    assert f"The best trial is {sweep}-03, with loss 1.024e-07: --lr 0.4" in notice["text"]
    assert "The metric loss became NaN at step 3." in notice["text"] and notice["best"] == f"{sweep}-03"

    rows = [row.split() for row in user.podplay("status", sweep).out.splitlines()[2:5]]
    assert [(row[0][-2:], row[1], row[4], row[6:8]) for row in rows] == [
        ("03", "succeeded", "1.024e-07", ["--lr", "0.4"]),
        ("01", "succeeded", "0.10737", ["--lr", "0.1"]),
        ("02", "failed", "nan", ["--lr", "3"]),
    ]
    diverged = user.status(f"{sweep}-02")
    assert (diverged["cause"]["kind"], diverged["attempt"], diverged["metrics"]["loss"]["last"]) == ("nan", 1, None)
    assert [each["run"][-2:] for each in user.podplay("runs", "--sort", "loss", "--json").json()] == ["03", "01", "02"]
    assert "+ loss: 1.024e-07 at step 5" in user.podplay("diff", f"{sweep}-01", f"{sweep}-03").out
    assert user.podplay("logs", sweep, "--tail", 1, "-w", 0).out.count("== ") == 3
    plotted = user.podplay("metrics", sweep).out
    assert "--lr 0.4: 1.024e-07 at step 5" in plotted and "┤" in plotted


def test_a_restarted_run_has_one_curve_and_says_at_once_that_it_has_gone_wrong(user, pod, tmp_path):
    source = script("""
        attempt, output = int(os.environ["PODPLAY_ATTEMPT"]), os.environ["PODPLAY_OUTPUT"]
        if me == attempt:  # as on a TPU, where another worker may be process 0 each time
            for step in {1: (1, 2, 3), 2: (3, 4)}[attempt]:
                print({"step": step, "accuracy": step / 10 / attempt, "val_loss": 9 - step}, flush=True)
        if attempt == 1:
            os.abort() if me == 1 else time.sleep(600)
        open(f"{output}/progress.csv", "w").write("so far")
        if me == 2:
            print("step 5 accuracy nan", flush=True)
        while not os.path.exists(sys.argv[1]):
            time.sleep(0.05)
        os.unlink(f"{output}/progress.csv")
    """)
    user.write("job.py", source)
    following = user.background("run", "job.py", "--metric", "accuracy,los", "--restarts", 1, "--", tmp_path / "go")
    eventually(lambda: "accuracy became NaN at step 5. The run" in following.output.read_text(), 120)
    (arrived,) = eventually(lambda: list(user.repo.glob("podplay-logs/*/attempt-2/worker-0/output/progress.csv")))
    (tmp_path / "go").touch()
    assert following.wait() == 0 and not arrived.exists()
    verdict = following.output.read_text().partition("succeeded.")[2]
    assert "became NaN at step 5." in verdict and "accuracy: nan at step 5 (best 0.2 at step 2)" in verdict
    assert "value of los " in verdict and ": val_loss." in verdict

    rows = [row.split(",")[2:] for row in user.podplay("metrics", "--csv").out.splitlines()[1:]]
    assert rows == [["accuracy", *each.split()] for each in ("1 0.1", "2 0.2", "3 0.15", "4 0.2", "5 nan")]
    (afresh,) = json.loads(user.podplay("metrics", "--metric", "val_loss", "--json").out)
    assert (afresh["points"], afresh["best"]) == ([[1, 8], [2, 7], [3, 6], [4, 5]], 5)


def test_a_grid_takes_the_form_that_the_script_does(user):
    user.write("job.py", "import hydra")
    said = user.podplay("run", "job.py", "--grid", "optim.lr=1,2", "--grid", "dims=[1,2],[3]", "--dry-run").err
    assert said.count("Would run") == 4 and "python job.py optim.lr=2 'dims=[1,2]'`" in said
    assert metrics.grid(["lr=0.1, -1e-3", "seed=1"], False) == [
        ["--lr", "0.1", "--seed", "1"],
        ["--lr=-1e-3", "--seed", "1"],
    ]
    for axes in (["lr"], ["lr=,"], ["lr=1", "lr=2"], [f"{name}=1,2,3,4" for name in "abcde"]):
        with pytest.raises(PodplayError, match="--grid"):
            metrics.grid(axes, False)
