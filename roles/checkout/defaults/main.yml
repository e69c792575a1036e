---
# Written by `make docs` from plugin_utils/settings.py.
podplay_include: []
podplay_fetch: controller
