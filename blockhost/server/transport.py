"""What start-up and the drain need from a transport.

To add a transport, implement this in a package beside `grpc`, and make an instance in
`Lifecycle._listen` from its flags in `Config`. It finds each call's caller with
`Host.identities`, serves it with `Host.start` or `Host.start_batch` and a `host.sink.Sink`, and
reports each refusal that it sends to `Host.count_refusal`.
"""

from typing import Protocol


class Transport(Protocol):
    async def start(self) -> None:
        """Begins to take calls on the addresses that it has bound."""

    async def announce(self, ready: bool) -> None:
        """Tells whoever asks for the host's health, or watches it, whether it takes runs."""

    @property
    def has_watchers(self) -> bool:
        """Whether a balancer is watching the host's health, and needs time to act on a change."""

    async def stop(self, grace: float) -> None:
        """Closes the listeners, and gives the calls that are still open `grace` seconds."""
