"""Operating-system helpers that any process may import.

They test for a feature and not for a platform, because builds of Python for the same platform
differ in what they offer. A helper whose feature is missing falls back or does nothing.
"""
