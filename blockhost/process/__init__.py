"""Operating-system helpers that any process may import."""
