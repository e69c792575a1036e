"""A training that resumes from its checkpoint: resuming.py FILE STEPS. With HOLD=N, attempt A waits at step A times N."""

import hashlib
import os
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

checkpoint, steps = f"{sys.argv[1]}.npz", int(sys.argv[2])
held_at = int(os.environ.get("HOLD", "0")) * int(os.environ["PODPLAY_ATTEMPT"])
mesh = Mesh(jax.devices(), "rows")


def place(array, *axes):
    return jax.make_array_from_callback(array.shape, NamedSharding(mesh, PartitionSpec(*axes)), array.__getitem__)


def train_step(weights, batch):
    return weights - 0.1 * jax.grad(lambda w: ((jnp.tanh(batch @ w) - batch) ** 2).mean())(weights)


saved = np.load(checkpoint) if os.path.exists(checkpoint) else {"step": 0, "weights": np.eye(8, dtype="float32")}
weights, train = place(saved["weights"]), jax.jit(train_step, out_shardings=NamedSharding(mesh, PartitionSpec()))
for step in range(saved["step"] + 1, steps + 1):
    batch = np.random.default_rng(step).normal(size=(64, 8)).astype("float32")
    weights = train(weights, place(batch, "rows")).block_until_ready()
    print(f"step {step} at {time.time()}")
    if step % 4 == 0 and jax.process_index() == 0:
        np.savez(f"{checkpoint}.new.npz", step=step, weights=np.asarray(weights))
        os.replace(f"{checkpoint}.new.npz", checkpoint)
    time.sleep(3600 if step == held_at else 0.02)
print("weights", hashlib.sha256(np.asarray(weights)).hexdigest())
