"""Runs on workers that we reach over SSH, or on this machine."""
