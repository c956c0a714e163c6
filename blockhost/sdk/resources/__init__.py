"""`@resource`: values such as models and connection pools, which are made once and shared."""
