"""Serves the host over gRPC."""
