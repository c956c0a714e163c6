"""What `blockhost new`, `test` and `check` do."""
