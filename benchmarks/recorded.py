"""The job of recorder.py. It answers each line, which names a thing to time, with the seconds that one took."""

import functools
import sys
import time

import jax
import numpy as np

STEPS_A_TURN = 25
weights = [jax.device_put(np.full((128, 128), 0.01, np.float32)) for _ in range(8)]
one = jax.device_put(np.float32(1))


@jax.jit
def train_step(weights, batch):
    for each in weights:
        batch = jax.numpy.tanh(batch @ each)
    return batch.mean()


@jax.jit
def tiny(x):
    return x + 1


@functools.cache
def batch_of(rows):
    return jax.device_put(np.ones((rows, 128), np.float32))


def timed(count, program, *args):
    program(*args).block_until_ready()
    began = time.perf_counter()
    for _ in range(count):
        program(*args).block_until_ready()
    return (time.perf_counter() - began) / count


for thing, number in map(str.split, sys.stdin):
    is_step = thing == "step"
    print(timed(STEPS_A_TURN, train_step, weights, batch_of(int(number))) if is_step else timed(int(number), tiny, one))
