"""Serves the blocks of a host as MCP tools. It is a client of that host, on the official SDK."""
