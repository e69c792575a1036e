---
# Written by `make docs` from plugin_utils/model/settings.py.
{}
