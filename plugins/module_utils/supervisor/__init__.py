"""A run's life on a worker, from its start to the last of its processes."""
