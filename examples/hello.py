"""Joins the pod's processes and counts their devices."""

import jax

jax.distributed.initialize()

if jax.process_index() == 0:
    print(jax.device_count())
