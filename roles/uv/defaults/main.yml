---
# Written by `make docs` from plugin_utils/model/settings.py.
podplay_uv_version: 0.13.15
podplay_uv_sha256: {}
