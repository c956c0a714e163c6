"""Describes the HTTP API and the types of each block as OpenAPI 3.1."""
