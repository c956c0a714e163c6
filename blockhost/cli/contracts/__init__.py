"""The commands that describe blocks to callers: `blockhost schema`, `generate` and `proto`."""
