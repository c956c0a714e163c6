"""Describes the services that blocks use: their names, OAuth2 flows and webhooks."""
