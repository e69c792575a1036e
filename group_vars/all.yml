---
podplay_project_dir: examples
