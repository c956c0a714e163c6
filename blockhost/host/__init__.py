"""The core of the front: admits runs, gives them credentials and records how they end."""
