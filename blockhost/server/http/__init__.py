"""Serves the host's probes and metrics over HTTP."""
