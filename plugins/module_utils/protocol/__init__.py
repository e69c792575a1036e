"""What both sides share: requests, answers, messages and records.

A worker imports the modules of types only for mypy. Building them would slow the start of every agent.
"""
