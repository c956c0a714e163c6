"""The core of the front: it admits runs, gives them credentials, and records how they end.

A transport builds a `RunSpec`, calls `Host.start` with a `Sink`, and gets a handle or a refusal.
Nothing here imports a transport.
"""
