"""The encrypted credential file."""
