"""Reads the file of `--config`. Commands import this package only when they are given one."""
