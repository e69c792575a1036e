"""The podplay command: flags become variables, ansible-runner runs a playbook, and its news goes on the screen."""
