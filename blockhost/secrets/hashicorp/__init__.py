"""Credentials in the KV version 2 engine of HashiCorp Vault, which replicas can share."""
