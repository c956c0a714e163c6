"""The settings of the HTTP port. Reading them does not import aiohttp."""

from dataclasses import dataclass

from blockhost.server.addresses import Address


@dataclass(frozen=True)
class HttpSettings:
    listen: Address
    may_change_port: bool
    """Whether any free port will do if that one is taken."""
    cors_origins: tuple[str, ...]
    ui: bool
    max_answer_size: int
