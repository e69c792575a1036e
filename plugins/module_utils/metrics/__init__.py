"""Reads a job's metrics from what it already emits: the lines of its log, and TensorBoard's event files."""
