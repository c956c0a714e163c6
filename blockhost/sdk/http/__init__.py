"""The HTTP client for blocks, with its address guard."""
