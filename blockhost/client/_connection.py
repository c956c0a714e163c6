"""How to reach a host, and when to call it again."""

import asyncio
import codecs
import os
import random
import time
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from blockhost.client._errors import CallError

DEFAULT_ADDRESS = "127.0.0.1:50051"
DEFAULT_RETRIES = 5
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 2.0

_Pem = str | os.PathLike[str] | bytes


@dataclass(frozen=True, repr=False)
class TLS:
    """TLS settings. A path names a PEM file, and bytes are PEM text.

    Without `ca`, the public authorities are trusted. `cert` and `key` are for mutual TLS.
    `server_name` is the name to expect in the host's certificate, if not that in the address.
    """

    ca: _Pem | None = None
    cert: _Pem | None = None
    key: _Pem | None = None
    server_name: str | None = None

    def __post_init__(self) -> None:
        if (self.cert is None) != (self.key is None):
            raise ValueError("mutual TLS needs both a certificate and its key")


def channel_credentials(tls: TLS) -> grpc.ChannelCredentials:
    return grpc.ssl_channel_credentials(_read(tls.ca), _read(tls.key), _read(tls.cert))


def _read(pem: _Pem | None) -> bytes | None:
    if pem is None:
        return None
    text = pem if isinstance(pem, bytes) else Path(pem).read_bytes()
    # gRPC would only log a file that is not PEM, and fail each call with an unrelated message.
    if b"-----BEGIN " not in text:
        origin = "a TLS setting given as bytes" if isinstance(pem, bytes) else os.fspath(pem)
        raise ValueError(f"{origin} is not in PEM format")
    return text.removeprefix(codecs.BOM_UTF8)


def options_for(
    address: str, tls: TLS | None, own: Mapping[str, Any] | None
) -> list[tuple[str, Any]]:
    if address.startswith(("http://", "https://")):
        raise ValueError(f"{address} is a URL; an address is host:port or unix:PATH")
    options: dict[str, Any] = {
        # A sidecar is back within seconds of a restart. gRPC would wait for up to two minutes.
        "grpc.max_reconnect_backoff_ms": 2000,
        # Otherwise a new client would inherit the backoff of another client's failed connection.
        "grpc.use_local_subchannel_pool": 1,
    }
    if address.startswith(("127.", "localhost:", "[::1]:")):
        # gRPC would send even loopback traffic, token included, to $http_proxy.
        options["grpc.enable_http_proxy"] = 0
    if tls and tls.server_name:
        options["grpc.ssl_target_name_override"] = tls.server_name
    return list({**options, **(own or {})}.items())


def metadata_for(token: str | None) -> tuple[tuple[str, str], ...]:
    # A token is often read from a file, with the file's line ending or byte order mark.
    token = (token or "").lstrip("\ufeff").strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError("a token must be one line of printable ASCII")
    return (("authorization", f"Bearer {token}"),) if token else ()


class Attempts:
    """Tracks how many retries and how much time one call has left."""

    def __init__(self, retries: int, deadline: float | None) -> None:
        self._retries = retries
        self._pause = FIRST_PAUSE_SECONDS
        self._end = None if deadline is None else time.monotonic() + deadline

    def time_left(self) -> float | None:
        return None if self._end is None else self._end - time.monotonic()

    def pause_after(self, error: CallError) -> float:
        """Returns the wait before the next attempt, or raises `error` if there is to be none."""
        # Only a refusal guarantees that nothing ran. Of the refusals, only UNAVAILABLE is
        # temporary.
        transient = error.refused and error.status is grpc.StatusCode.UNAVAILABLE
        # Use the system's generator, so that we do not advance a sequence that the caller seeded.
        pause = self._pause * random.SystemRandom().uniform(0.5, 1)
        left = self.time_left()
        if not transient or self._retries <= 0 or (left is not None and left <= pause):
            raise error from None
        self._retries -= 1
        self._pause = min(self._pause * 2, LONGEST_PAUSE_SECONDS)
        return pause


async def outcome_of(step: Awaitable[Any]) -> Any:
    """Waits for a step in a call of asyncio gRPC."""
    try:
        return await step
    except asyncio.CancelledError:
        # gRPC also raises CancelledError when the channel is closed. The caller must not mistake
        # that for a cancellation of its task.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise CallError(grpc.StatusCode.CANCELLED, "the client was closed") from None
