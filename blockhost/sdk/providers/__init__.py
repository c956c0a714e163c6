"""Describes the services that blocks use, and keeps a registry of them."""
