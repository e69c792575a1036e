"""What lets a run outlive its pod and the controller: its store, and the pod's own end."""
