"""Runs on Kubernetes. Nothing on the SSH path knows of this package."""
