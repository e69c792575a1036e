---
# Written by `make docs` from plugin_utils/model/settings.py.
podplay_with: []
podplay_extra: []
podplay_group: []
podplay_uv_args: []
podplay_uv_env: {}
podplay_post_install: []
