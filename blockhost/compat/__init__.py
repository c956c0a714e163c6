"""Provides AutoGPT's `backend.*` modules, and the code that only AutoGPT's blocks need."""
