---
# Written by `make docs` from plugin_utils/model/settings.py.
podplay_pod_state: present
podplay_spot: false
podplay_reserved: false
podplay_flex_start: false
podplay_label: {}
podplay_dead: false
