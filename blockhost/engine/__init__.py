"""Runs a block once. The server and the test tools share it, so it does no I/O of its own."""
