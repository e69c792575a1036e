"""A Kubernetes pod's entry, which stands in for both agent and supervisor."""
