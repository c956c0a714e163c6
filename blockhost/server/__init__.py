"""The front process: gRPC, authentication, lifecycle and telemetry."""
