"""Keyed runs. A run writes its frames to the run store, and each call follows what is stored."""
