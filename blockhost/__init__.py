"""The block author's API."""
