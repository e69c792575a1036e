"""What carries a run out: workers that we reach ourselves, or a Kubernetes cluster."""
