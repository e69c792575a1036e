---
# Written by `make docs` from plugin_utils/settings.py.
{}
