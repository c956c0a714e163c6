"""Plain data, and rules about it, that any process may import.

Nothing here loads pydantic, gRPC or a block.
"""
