"""Carries out launches with no controller: the queue, restarts and notices."""
