"""Serves the host over HTTP: its API and page on one port, and probes and metrics on another."""
