"""The files that blocks hand to each other."""
