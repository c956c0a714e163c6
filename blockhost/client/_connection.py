"""How to reach a host."""

import asyncio
import codecs
import contextlib
import json
import math
import os
import re
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from blockhost.client._errors import closed

DEFAULT_ADDRESS = "127.0.0.1:50051"
DEFAULT_RETRIES = 5
DEFAULT_KEEPALIVE_SECONDS = 60.0
DEFAULT_RESUME_SECONDS = 60.0

_LONGEST_PING_MS = 20_000
_LOOPBACK = re.compile(r"(dns:(//[^/]*/)?)?(127\.|localhost:|\[::1\]:)")
# The health check moves calls away from a replica that drains.
_BALANCED = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "healthCheckConfig": {"serviceName": "blockhost.v1.BlockService"},
}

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
    address: str, tls: TLS | None, balance: bool, proxy: str, keepalive: float
) -> dict[str, Any]:
    if address.startswith(("http://", "https://")):
        raise ValueError(f"{address} is a URL; an address is host:port or unix:PATH")
    if not keepalive > 0:
        raise ValueError("keepalive must be a positive number of seconds")
    interval_ms = math.ceil(min(keepalive * 1000, 2**31 - 1))
    options: dict[str, Any] = {
        # A sidecar is back within seconds of a restart. gRPC would wait for up to two minutes.
        "grpc.max_reconnect_backoff_ms": 2000,
        # Otherwise a new client would inherit the backoff of another client's failed connection.
        "grpc.use_local_subchannel_pool": 1,
        # A retry policy from DNS could run a block twice.
        "grpc.service_config_disable_resolution": 1,
        "grpc.keepalive_time_ms": interval_ms,
        # Which of these two bounds the wait for an answer depends on gRPC's version.
        "grpc.keepalive_timeout_ms": min(interval_ms, _LONGEST_PING_MS),
        "grpc.http2.ping_timeout_ms": min(interval_ms, _LONGEST_PING_MS),
        # gRPC would stop pinging after two pings of a silent run.
        "grpc.http2.max_pings_without_data": 0,
        **_proxy_options(address, proxy),
    }
    if balance:
        options["grpc.service_config"] = json.dumps(_BALANCED)
    if tls and tls.server_name:
        options["grpc.ssl_target_name_override"] = tls.server_name
    return options


def _proxy_options(address: str, proxy: str) -> dict[str, Any]:
    # gRPC would send even loopback traffic, token included, to $https_proxy.
    if proxy == "none" or (proxy == "environment" and _LOOPBACK.match(address)):
        return {"grpc.enable_http_proxy": 0}
    if proxy == "environment":
        return {}
    # gRPC would only log another kind of URL, and connect directly. A URL may hold a password.
    if not (isinstance(proxy, str) and re.fullmatch(r"http://[^/\s]+/?", proxy)):
        raise ValueError('proxy must be "none", "environment" or a URL such as http://proxy:3128')
    return {"grpc.http_proxy": proxy}


def metadata_for(token: str | None) -> tuple[tuple[str, str], ...]:
    # A token is often read from a file, with the file's line ending or byte order mark.
    token = (token or "").lstrip("\ufeff").strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError("a token must be one line of printable ASCII")
    return (("authorization", f"Bearer {token}"),) if token else ()


async def outcome_of(step: Awaitable[Any]) -> Any:
    """Waits for a step in a call of asyncio gRPC."""
    try:
        return await step
    except asyncio.CancelledError:
        # gRPC also raises CancelledError when the channel is closed. The caller must not mistake
        # that for a cancellation of its task.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise closed() from None


async def write_to(call: Any, messages: AsyncIterator[Any]) -> None:
    """Sends the messages on a call of asyncio gRPC, or stops early once the host has ended it."""
    await call.wait_for_connection()
    with contextlib.suppress(grpc.aio.InternalError):
        async for message in messages:
            if call.done():
                return
            # If `call.write` fails, it replaces the host's status with INTERNAL.
            await call._cython_call.send_serialized_message(message.SerializeToString())
        await call.done_writing()
