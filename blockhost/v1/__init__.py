"""Stubs generated from the proto by `make proto`."""
