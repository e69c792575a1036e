"""Where runs are remembered, beyond the life of their workers."""
