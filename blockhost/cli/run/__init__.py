"""`blockhost run`: one run, or a batch of them."""
