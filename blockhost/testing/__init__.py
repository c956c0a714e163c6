"""Run blocks and their fixtures with no server."""
