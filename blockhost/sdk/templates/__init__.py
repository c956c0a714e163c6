"""Jinja templates that a caller may write."""
