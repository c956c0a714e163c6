"""The commands for block authors: `blockhost new`, `test` and `check`."""
