"""A file that prints while it is imported, and then fails."""

print("a line from an import")
raise RuntimeError("this file cannot be loaded")
