"""All that reads a play."""
