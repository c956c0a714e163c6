"""What the front keeps for longer than one run."""
