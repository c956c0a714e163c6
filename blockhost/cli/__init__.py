"""The `blockhost` command."""
