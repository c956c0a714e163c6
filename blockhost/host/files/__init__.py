"""Files for callers and for runs. A host imports this package when it first meets a file."""
