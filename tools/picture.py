"""Writes docs/top.svg: what a terminal shows of a real JAX training on the practice pod. Run `python -m tools.picture`."""

from __future__ import annotations

import io
import re
import time

import pexpect
from rich.console import Console
from rich.text import Text

from benchmarks.practice import practising
from benchmarks.stage import isolate
from tests.support.pods import eventually
from tests.support.user import ROOT, User

COLUMNS, WATCHED = 80, 60
TITLE = "the practice pod: four workers on one machine's CPU"
TRAINING = """
    import itertools, time
    import jax, jax.numpy as jnp, numpy as np

    jax.distributed.initialize()
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("data",))
    rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("data"))

    @jax.jit
    def train_step(weights, x):
        loss, slope = jax.value_and_grad(lambda w: jnp.mean((x @ w - jnp.sin(x[:, 0])) ** 2))(weights)
        return weights - 0.01 * slope, loss

    def next_batch(step):
        time.sleep(0.1)
        data = np.random.default_rng(step).normal(size=(256, 16)).astype(np.float32)
        return jax.make_array_from_callback(data.shape, rows, data.__getitem__)

    def save_checkpoint():
        time.sleep(4)

    weights = np.zeros(16, np.float32)
    for step in itertools.count(1):
        weights, loss = train_step(weights, next_batch(step))
        loss = float(loss)
        if step % 20 == 0:
            print(f"step {step} loss {loss:.4f}")
        if step % 120 == 0:
            save_checkpoint()
"""
# Rich's own template fetches a font.
SVG = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px Menlo, "DejaVu Sans Mono", Consolas, monospace; white-space: pre }}
.{unique_id}-title {{ font: 18px sans-serif }}
{styles}
</style>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix" xml:space="preserve">{matrix}</g>
</svg>
"""


def top(user: User) -> Text:
    """A whole picture, as the live `top` drew it on a terminal."""
    env = {**user.env, "TERM": "xterm-256color"}
    with pexpect.spawn("podplay top", cwd=user.repo, env=env, dimensions=(24, COLUMNS), encoding="utf-8") as terminal:
        until = time.monotonic() + WATCHED
        while time.monotonic() < until or "!" in terminal.before or "saving" in terminal.before:
            terminal.expect_exact("\x1b[H")
        drawn = terminal.before.replace("\r", "")
        terminal.send("q")
        terminal.expect(pexpect.EOF)
    return Text.from_ansi(re.sub(r" +$", "", drawn, flags=re.MULTILINE).strip("\n"))


def main() -> None:
    isolate("tools.picture")
    console = Console(record=True, width=COLUMNS, file=io.StringIO(), highlight=False, markup=False)
    with practising() as user:
        user.write("train.py", TRAINING)
        user.podplay("run", "train.py", "-d")
        eventually(lambda: user.status()["progress"]["steps"], 300)
        console.print(Text("$ podplay top", "green"), top(user), sep="\n")
        bar = re.search(r"(?ms)^Time: .*", user.podplay("status").out)[0]
        console.print(Text("\n$ podplay status | sed -n '/^Time/,$p'", "green"), bar.rstrip(), sep="\n")
        user.podplay("cancel")
    svg = console.export_svg(title=TITLE, code_format=SVG, unique_id="top")
    (ROOT / "docs/top.svg").write_text(re.sub(r' clip-path="[^"]*"', "", svg))


if __name__ == "__main__":
    main()
