from ansible_collections.podplay.tpu.plugins.plugin_utils.output.plot import PlotView


def curve(label, *values):
    return {"label": label, "about": "", "points": list(enumerate(values))}


def test_a_run_has_one_letter_in_every_picture_and_a_cut_axis_says_so():
    curves = {"loss": [curve("base", 2, 1), curve("grid", 2, 1e12)], "accuracy": [curve("grid", 0.1, 0.2)]}
    loss, accuracy = (each.splitlines() for each in PlotView(curves).text(60, 12, live=False).split("\n\n"))
    assert (loss[-2:], accuracy[-1]) == (["A base:", "B grid:"], "B grid:")
    assert (loss[1].split()[0], accuracy[1].split()[0]) == ("≥2.5", "0.2")
