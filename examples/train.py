"""Fits a small network with data parallelism, and resumes from its latest checkpoint.

Workers share no disk, so on a real pod --checkpoint-dir has to be a mounted bucket or NFS share.
"""

import argparse
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import yaml
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Params = dict[str, jax.Array]

FEATURES, HIDDEN = 16, 64
DEFAULTS = {"steps": 60, "batch_size": 256, "learning_rate": 0.1, "checkpoint_every": 10, "seconds_per_step": 0}


def loss_of(params: Params, x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.mean((jnp.tanh(x @ params["hidden"]) @ params["out"] - y) ** 2)


@jax.jit
def update(params: Params, x: jax.Array, y: jax.Array, rate: float) -> tuple[Params, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(params, x, y)
    return jax.tree.map(lambda value, gradient: value - rate * gradient, params, gradients), loss


def batch(step: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A step's data depends on its number alone, so a resumed run sees what an undisturbed one would."""
    x = np.random.default_rng(step).normal(size=(size, FEATURES)).astype(np.float32)
    return x, np.sin(x[:, 0]) + 0.5 * x[:, 1]


def restore(folder: Path | None) -> tuple[int, dict[str, np.ndarray]]:
    random = np.random.default_rng(0)
    shapes = {"hidden": (FEATURES, HIDDEN), "out": (HIDDEN,)}
    state = {name: 0.1 * random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    state["step"] = np.array(0)
    if folder and jax.process_index() == 0 and (folder / "latest.npz").exists():
        state = dict(np.load(folder / "latest.npz"))
    state = multihost_utils.broadcast_one_to_all(state)
    return int(state.pop("step")), state


def save(folder: Path, step: int, params: Params) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "partial.npz", step=step, **{name: np.asarray(value) for name, value in params.items()})
    (folder / "partial.npz").replace(folder / "latest.npz")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, help=f"a YAML file that changes any of {', '.join(DEFAULTS)}")
    parser.add_argument("--checkpoint-dir", type=Path)
    args = parser.parse_args()
    config = {**DEFAULTS, **(yaml.safe_load(args.config.read_text()) if args.config else {})}

    jax.distributed.initialize()
    mesh = Mesh(np.array(jax.devices()), ("data",))
    leader = jax.process_index() == 0

    def place(array: np.ndarray, *axes: str) -> jax.Array:
        return jax.make_array_from_callback(array.shape, NamedSharding(mesh, PartitionSpec(*axes)), array.__getitem__)

    done, arrays = restore(args.checkpoint_dir)
    params = jax.tree.map(place, arrays)
    if leader and done:
        print(f"resumed after step {done}")
    for step in range(done + 1, config["steps"] + 1):
        x, y = batch(step, config["batch_size"])
        params, result = update(params, place(x, "data"), place(y, "data"), config["learning_rate"])
        loss = float(result)
        if leader and (step in (1, config["steps"]) or step % config["checkpoint_every"] == 0):
            if args.checkpoint_dir:
                save(args.checkpoint_dir, step, params)
            print(f"step {step} loss {loss:.6f}")
        time.sleep(config["seconds_per_step"])


if __name__ == "__main__":
    main()
