"""The machine itself: processes, files, chips, apt and mounts."""
