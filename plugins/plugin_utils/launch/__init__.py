"""The steps of a launch. Each takes what it needs and returns what it found; sequence.py puts them in order."""
