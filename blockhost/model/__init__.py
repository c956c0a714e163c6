"""Plain data that any process may import. Nothing here loads pydantic, gRPC or a block."""
