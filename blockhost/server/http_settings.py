"""The settings of the HTTP port. Reading them does not import aiohttp."""

from msgspec import Struct

from blockhost.server.addresses import Address


class HttpSettings(Struct, frozen=True):
    listen: Address
    may_change_port: bool
    """Whether any free port will do if that one is taken."""
    cors_origins: tuple[str, ...]
    ui: bool
    max_answer_size: int
