---
# Written by `make docs` from plugin_utils/model/settings.py.
podplay_include: []
podplay_fetch: controller
