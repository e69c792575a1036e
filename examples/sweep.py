"""One learning rate for each process: `podplay run --chips-per-process 1 --independent sweep.py`."""

import os

import jax

jax.distributed.initialize()
rate = [0.3, 0.1, 0.03, 0.01][int(os.environ["PODPLAY_TASK"]) % 4]
x = 1.0
for _ in range(10):
    x -= rate * jax.grad(jax.numpy.square)(x)
print(f"rate {rate} on {jax.device_count()} devices: loss {x * x:.6f}")
