"""Starts and stops the front. Its subpackages are the transports, thin adapters over `host`."""
