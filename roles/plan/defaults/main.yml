---
# Written by `make docs` from plugin_utils/model/settings.py.
podplay_all_pods: false
podplay_platform: tpu
podplay_root: ~/.podplay
podplay_lock_file: /tmp/libtpu_lockfile
podplay_driver_logs: /tmp/tpu_logs
podplay_ssh_timeout: 300.0
podplay_script_args: []
podplay_env: {}
podplay_secret: []
podplay_secrets: {}
podplay_expand: false
podplay_replace: false
podplay_force: false
podplay_dry_run: false
podplay_json: false
podplay_yes: false
