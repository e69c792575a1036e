"""Measurements and trials. They need root, for their namespaces."""
