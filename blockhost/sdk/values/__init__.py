"""Reads a run's input from JSON, and checks and encodes its outputs."""
