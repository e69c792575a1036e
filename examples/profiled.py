"""Traces itself into PODPLAY_OUTPUT, where `podplay profile` finds it."""

import os

import jax

matrix = jax.numpy.ones((512, 512))
with jax.profiler.trace(os.environ["PODPLAY_OUTPUT"]):
    (matrix @ matrix).block_until_ready()
