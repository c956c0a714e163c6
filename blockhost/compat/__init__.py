"""Answers AutoGPT's `backend.*` imports."""
