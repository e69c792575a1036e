"""Sums a one from every device of the pod. It never calls initialize(): on a TPU, libtpu joins the hosts."""

import jax
import jax.numpy as jnp

ones = jnp.ones(jax.local_device_count())
total = jax.pmap(lambda x: jax.lax.psum(x, "devices"), axis_name="devices")(ones).block_until_ready()

if jax.process_index() == 0:
    print("global device count:", jax.device_count())
    print("local device count:", jax.local_device_count())
    print("pmap result:", total)
