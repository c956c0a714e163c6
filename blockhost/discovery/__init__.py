"""Finds blocks and describes them as plain data."""
