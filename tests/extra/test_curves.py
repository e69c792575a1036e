"""Event files from TensorBoard's own writer, the real TensorBoard, and the report in a real browser."""

import json
import os
import signal
import sysconfig
import urllib.request
from urllib.parse import urlencode

from tests.support.jobs import script
from tests.support.pods import eventually

HOSTILE = "</pre><script>document.title='taken'</script><img src=//example.invalid/x>"
WRITES = script(f"""
    sys.path.append({sysconfig.get_path("purelib")!r})
    print("step 1 rate=0.5", {HOSTILE!r})
    if me == 1:
        from tensorboard.summary import Writer
        train, held_out = (Writer(os.environ["PODPLAY_OUTPUT"] + name) for name in ("/train", "/validation"))
        held_out.add_scalar("loss", 9.0, 99)
        for step in (1, 2):
            train.add_scalar("loss", 0.3 / step, step)
            train.flush()
            while not os.path.exists(sys.argv[1]):
                time.sleep(0.05)
        train.close()
        held_out.close()
""")


def test_tensorboard_follows_a_live_run_and_its_report_stays_text_in_a_browser(user, pod, tmp_path):
    def scalars(run, tag):
        query = urlencode({"run": run, "tag": tag})
        try:
            with urllib.request.urlopen(f"{url}data/plugin/scalars/scalars?{query}") as reply:
                return [(step, round(value, 6)) for _, step, value in json.load(reply)]
        except OSError:
            return []

    user.write("job.py", "# <b>before</b>")
    user.commit()
    user.start(WRITES, "--name", "base", "--metric", "loss,rate", "--", tmp_path / "go", HOSTILE)
    board = user.background("tensorboard", "base", "--port", 0)
    try:
        (url,) = eventually(lambda: [row for row in board.output.read_text().split() if row.startswith("http://")], 120)
        eventually(lambda: scalars("base/train", "loss") == [(1, 0.3)])
        (tmp_path / "go").touch()
        eventually(
            lambda: scalars("base/train", "loss") == [(1, 0.3), (2, 0.15)] and scalars("base", "rate") == [(1, 0.5)]
        )
    finally:
        board.send_signal(signal.SIGINT)
        board.wait()
    eventually(lambda: not scalars("base", "rate"))
    loss = user.podplay("wait", "--json").json()["metrics"]["loss"]
    assert (loss["last"], loss["step"], loss["worker"]) == (0.15, 2, 1)

    page = user.repo / user.podplay("report", "base").out.strip()
    quiet = ["--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update"]
    browser = ["unshare", "--net", "chromium", "--headless", *quiet, *["--no-sandbox"] * (os.geteuid() == 0)]
    shown = user.shell(*browser, f"--user-data-dir={tmp_path}/browser", "--dump-dom", page.as_uri()).out
    assert "<title>base: succeeded</title>" in shown and "<script" not in shown and "<b>" not in shown
    assert shown.count("<img") == 2 == shown.count('src="data:image/svg+xml')
    assert "step 1 rate=0.5 &lt;/pre&gt;&lt;script&gt;" in shown and "-# &lt;b&gt;before&lt;/b&gt;" in shown
