"""An inventory file as hosts and their variables."""
