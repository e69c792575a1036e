"""What runs on the controller. Private to podplay."""
