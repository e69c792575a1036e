"""Runs as a Kubernetes Job."""
