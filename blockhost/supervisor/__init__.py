"""Keeps the workers alive and decides which one gets each run. Only the front loads this."""
