"""Performs one run under the host's rules. Workers and tests share it, so it does no I/O."""
