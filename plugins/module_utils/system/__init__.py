"""The machine itself: processes, files, ports, chips and their claims, containers, apt and mounts."""
