---
# Written by `make docs` from plugin_utils/model/settings.py.
podplay_detach: false
podplay_logs_dir: podplay-logs
podplay_failure_grace: 5.0
podplay_heartbeat_timeout: 60.0
podplay_reconnect_timeout: 300.0
podplay_min_disk: 500
podplay_channel_port: 0
podplay_coordinator: 0
podplay_coordinator_port: 0
podplay_worker: all
podplay_follow: false
podplay_all: false
podplay_independent: false
podplay_container_args: []
podplay_profile: false
podplay_seconds: 5.0
podplay_view: false
podplay_view_port: 8791
podplay_preemption_wait: 60.0
podplay_down_after: false
