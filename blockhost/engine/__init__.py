"""One run, from input to events. Knows no gRPC, process or vault file."""
