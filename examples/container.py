"""Shows where a job runs. It needs only Python: `podplay run --image python:3.12-slim container.py`."""

import os
import platform

print(f"worker {os.environ['PODPLAY_WORKER']} of {os.environ['PODPLAY_WORKER_COUNT']}")
print(f"Python {platform.python_version()}, commit {os.environ['PODPLAY_COMMIT'][:12]}")
