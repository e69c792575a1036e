---
# Written by `make docs` from plugin_utils/model/settings.py.
podplay_apt: []
podplay_mounts: []
podplay_open_files: 1048576
