import math
import struct

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.diagnosis import metrics
from ansible_collections.podplay.tpu.plugins.module_utils.metrics.tracker import Tracker
from hypothesis import given
from hypothesis import strategies as st

BAR = "\x1b[1m{}/6\x1b[0m \x1b[32m━━━━\x1b[0m \x1b[1m0s\x1b[0m 3ms/step - accuracy: 0.5000 - loss: {}"


def heard(folder, output, attempt=1, **goals):
    tracker = Tracker(str(folder), goals or {"loss": "min"})
    for at in range(0, len(output.encode()), 7):
        tracker.hear(0, output.encode()[at : at + 7])
    tracker.hear(0, b"")
    return tracker.save(attempt, 0)


def points(folder, metric):
    return list(struct.iter_unpack("<dd", (folder / metric["file"]).read_bytes()))


@pytest.mark.parametrize(
    ("line", "step", "value"),
    [
        ("loss=0.3", None, 0.3),
        ("Step 1,200 | Loss: 3e-1 | lr 0.1", 1200, 0.3),
        ("step 7/100 loss 0.3, val loss 0.9", 7, 0.3),
        ("iter 7: train loss 0.3, val loss 0.9, time 12.1ms", 7, 0.3),
        ("val_loss=0.9 loss=.3 loss_scale=inf step=7", 7, 0.3),
        ("{'loss': Array(0.3, dtype=float32), 'step': np.int64(7), 'eval': {'loss': 0.9}}", 7, 0.3),
        ('{"step": 7, "loss": 0.3, "eval/loss": 0.9}', 7, 0.3),
        ("{'loss': '0.3', 'grad_norm': '2.1', 'epoch': '0.25'}", None, 0.3),
        ("epoch 7 loss: tensor([-0.3], grad_fn=<Mean>)", 7, -0.3),
        (" 7%|▋  | 7/100 [00:01<00:09, 9.1it/s, loss=0.3]\r", 7, 0.3),
        ("I0101 10:00:00.1 1 logging_writer.py:48] [7] accuracy=0.5, loss=0.3", 7, 0.3),
        ("I0101 1 log.py:1] completed step: 7, seconds: 0.2, Tokens/s/device: 9.1, loss: 0.300, lm_loss: 0.9", 7, 0.3),
        ("2026-03-01 10:00:00,123 INFO loss 0.3.", None, 0.3),
    ],
)
def test_a_value_and_its_step_are_read_in_the_usual_forms(tmp_path, line, step, value):
    metric = heard(tmp_path, line)["loss"]
    assert (metric["step"], metric["last"]) == (step, value)


@pytest.mark.parametrize(
    "line",
    [
        "val_loss=0.9 eval/loss: 0.9 z-loss 0.9 loss_scale=9 losses: 0.9 model.loss=0.9",
        "val loss 0.9, aux loss: 0.9, best loss=0.9",
        "I0101 1 log.py:1] Completed eval after train step 3, loss=0.900, perplexity=2.460",
        "[eval] step 3 loss=0.9",
        "Validation: 100%|██| 5/5 [00:01<00:00, loss=0.9]",
        '{"loss": 0.9, "split": "val"}',
        "3/3 - 0s - 3ms/step - accuracy: 0.35 - loss: 0.9",
        "    loss = 0.5 * error",
        "python train.py --loss 0.9 --loss=0.9",
        "loss: [0.9 0.8], loss=0,9, loss: 9ms, loss 9 times, loss: 9/10, loss: info",
    ],
)
def test_no_other_number_is_taken_for_the_metric(tmp_path, line):
    assert heard(tmp_path, line) == {}


def test_steps_go_on_over_epochs_and_a_redrawn_bar_counts_once(tmp_path):
    epochs = [
        f"Epoch {n}/2\n\r{BAR.format(1, 0.1)}\b\b\r{BAR.format(6, loss)} - val_loss: 2\n"
        for n, loss in ((1, 0.9), (2, 0.8))
    ]
    found = heard(tmp_path, "".join(epochs) + BAR.format(6, 5), loss="min", val_loss="min", eval_loss="min")
    assert points(tmp_path, found["loss"]) == [(6, 0.9), (12, 0.8)]
    assert (found["loss"]["best"], found["val_loss"]["step"], found["eval_loss"]["last"]) == (0.8, 12, 5)
    counted = "".join(f"epoch {epoch} step {step} loss 0.5\n" for epoch in range(3) for step in range(4))
    assert [step for step, _ in points(tmp_path, heard(tmp_path, counted)["loss"])] == list(range(12))


values = st.floats(-1e6, 1e6) | st.just(math.nan)


@given(st.lists(values, min_size=1, max_size=200), st.lists(values, min_size=1, max_size=40), st.data())
def test_redone_steps_replace_the_old_ones_and_the_summary_stays_small(tmp_path_factory, first, second, data):
    folder, resumed = tmp_path_factory.getbasetemp(), data.draw(st.integers(0, len(first)))
    logs = [
        "".join(f"step {n} loss={each!r}\n" for n, each in enumerate(some, start))
        for some, start in ((first, 0), (second, resumed))
    ]
    kept = [each for each in first[:resumed] + second if not math.isnan(each)]
    before, after = heard(folder, logs[0]), heard(folder, logs[1], 2)
    assert before["loss"]["best"] == min((each for each in first if not math.isnan(each)), default=None)
    restarted = metrics.joined(before, [{"metrics": after}, {"metrics": after}])["loss"]
    rolled_back = heard(folder, "".join(logs))["loss"]
    assert [value for _, value in points(folder, rolled_back) if not math.isnan(value)] == kept
    for each in (restarted, rolled_back):
        assert each["step"] == resumed + len(second) - 1 and len(each["curve"]) <= metrics.MOST_POINTS + 1
        assert each["best"] == min(kept, default=None) or len(first) + len(second) > metrics.MOST_POINTS


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("step 10 loss 0.9\nepoch 1 loss 0.1\nEvaluating...\nloss: 0.2\nstep 20 loss 0.8", [(10, 0.9), (20, 0.8)]),
        (
            "{'loss': 0.9, 'epoch': 0.0}\n{'loss': 0.8, 'epoch': 0.5}\n{'loss': 0.7, 'epoch': 1.0}",
            [(1, 0.9), (2, 0.8), (3, 0.7)],
        ),
        ("Epoch 1/2\nstep 1 loss 0.9\nstep 2 loss 0.8\n-- Epoch 2 --\nstep 1 loss 0.7", [(1, 0.9), (2, 0.8), (3, 0.7)]),
        ('{"step": 2, "aux": {"loss": 7.0}, "metrics": {"loss": 0.9}}\n[dev] step 3 loss=6.0', [(2, 0.9)]),
    ],
)
def test_summaries_epochs_and_nested_values_leave_the_curve_whole(tmp_path, log, expected):
    assert points(tmp_path, heard(tmp_path, log)["loss"]) == expected


def test_a_restart_goes_on_counting_steps_that_begin_anew_in_each_epoch(tmp_path):
    before = heard(tmp_path, "".join(f"epoch {e} step {s} loss 1.{e}\n" for e in range(3) for s in range(4)))
    after = Tracker(str(tmp_path), {"loss": "min"}, before["loss"]["epochs"])
    after.hear(0, b"epoch 2 step 0 loss 4.0\n")
    joined = metrics.joined(before, [{"metrics": after.save(2, 0)}])["loss"]
    assert (joined["step"], joined["best"]) == (8, 1.0)
