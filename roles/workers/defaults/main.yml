---
# Written by `make docs` from plugin_utils/model/settings.py.
podplay_argv: []
podplay_paths: []
podplay_forward: []
podplay_ssh_config: false
podplay_collective: false
podplay_in_project: false
podplay_older_than: 604800.0
podplay_wait: false
