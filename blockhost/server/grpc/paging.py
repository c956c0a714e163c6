"""Cuts a sorted listing into pages that a default client can receive."""

import base64
import binascii
from collections.abc import Iterable
from typing import TypeVar

from google.protobuf.message import Message

from blockhost.host.admission import invalid
from blockhost.server.grpc.parsing import BadRequest

Item = TypeVar("Item", bound=Message)

# A response may have 4 MiB, and the token needs some of that.
PAGE_BYTES = 4 * 1024 * 1024 - 8192


def page(
    kind: str, items: Iterable[tuple[str, Item]], size: int, token: str, room: int = PAGE_BYTES
) -> tuple[list[Item], str]:
    """Returns a page of the items, and the token of the next page or "".

    A token holds the last key that was sent, so it stays good across reloads and replicas.
    """
    if size < 0:
        raise BadRequest(invalid("page_size is negative"))
    last = _decode(kind, token) if token else ""
    chosen: list[Item] = []
    for key, item in items:
        if key <= last:
            continue
        room -= item.ByteSize() + 5
        if (size and len(chosen) == size) or (room < 0 and (chosen or not token)):
            return chosen, base64.urlsafe_b64encode(f"{kind}:{last}".encode()).decode()
        chosen.append(item)
        last = key
    return chosen, ""


def _decode(kind: str, token: str) -> str:
    try:
        text = base64.b64decode(token, altchars=b"-_", validate=True).decode()
    except (binascii.Error, ValueError):
        text = ""
    if not text.startswith(f"{kind}:"):
        problem = "page_token is not one that this call returned; start again without it"
        raise BadRequest(invalid(problem))
    return text.removeprefix(f"{kind}:")
