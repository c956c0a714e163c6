"""`blockhost vault`, and the options by which other commands open a vault."""
