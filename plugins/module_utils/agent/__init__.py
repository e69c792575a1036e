"""The process at the far end of ssh."""
