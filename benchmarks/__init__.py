"""Measures blockhost beside the servers that its users would otherwise write."""
