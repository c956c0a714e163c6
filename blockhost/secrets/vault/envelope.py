"""The vault file's text: a header, a body that is opaque here, and a checksum.

docs/vault-format.md is the specification. Each value has one accepted spelling, so no
changed byte can go unnoticed.
"""

import base64
import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from blockhost._secret_files import decode_text, strip_line_ending
from blockhost.secrets.vault.errors import DamagedVault, NewerVault
from blockhost.secrets.vault.keys import MAX_COSTS, SALT_BYTES, Slot
from blockhost.secrets.vault.stretch import Costs

NEWEST_VERSION = 2
MAX_SLOTS = 16
NONCE_BYTES = 12
SLOT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")

_LINE_WIDTH = 76
_FIRST_LINE = re.compile(r"blockhost-vault ([1-9][0-9]{0,8})\n")
_SLOT_LINE = re.compile(
    rf"slot ({SLOT_NAME.pattern}) "
    r"(?:key-file|passphrase m=([1-9][0-9]{0,9}) t=([1-9][0-9]{0,9}) p=([1-9][0-9]{0,9})) "
    r"(\S+) (\S+) (\S+)"
)


class Envelope(NamedTuple):
    version: int
    slots: tuple[Slot, ...]
    nonce: bytes
    body: bytes


def header(version: int, slots: Sequence[Slot], nonce: bytes) -> bytes:
    lines = [f"blockhost-vault {version}", *map(_slot_line, slots), f"nonce {_encode(nonce)}"]
    return "".join(f"{line}\n" for line in lines).encode()


def render(envelope: Envelope) -> bytes:
    body = base64.b64encode(envelope.body)
    lines = [body[start : start + _LINE_WIDTH] for start in range(0, len(body), _LINE_WIDTH)]
    text = header(envelope.version, envelope.slots, envelope.nonce) + b"\n".join(lines) + b"\n"
    # With no final line ending, a file that lacks even one byte is incomplete.
    return text + b"end " + hashlib.sha256(text).hexdigest().encode()


def parse(data: bytes, name: str) -> Envelope:
    """Parses a vault file.

    It raises DamagedVault or NewerVault, whose messages call the file `name`.
    """
    try:
        text = strip_line_ending(decode_text(data)).replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise damaged(name, "it is not text") from None
    version = _version(text, name)
    try:
        return _parse_lines(version, _without_checksum(text))
    except _Malformed as error:
        raise damaged(name, str(error)) from None


def damaged(name: str, cause: str) -> DamagedVault:
    return DamagedVault(
        f"vault {name} is damaged: {cause}", "restore it from a backup or from version control"
    )


class _Malformed(Exception):
    pass


def _version(text: str, name: str) -> int:
    first = _FIRST_LINE.match(text)
    if not text:
        raise damaged(name, "the file is empty")
    if not first:
        raise DamagedVault(
            f"{name} is not a blockhost vault, or its first line is damaged",
            "check the path, or restore the file from a backup",
        )
    if int(first[1]) > NEWEST_VERSION:
        raise NewerVault(
            f"vault {name} has format version {first[1]}, newer than this blockhost reads",
            "upgrade blockhost",
        )
    return int(first[1])


def _without_checksum(text: str) -> str:
    """Verifies the checksum, and returns the text that it covers.

    The checksum distinguishes accidental damage from a wrong key. Only the cipher protects against
    forgery.
    """
    covered, _, last = text.rpartition("\n")
    if last == "end " + hashlib.sha256(f"{covered}\n".encode()).hexdigest():
        return covered
    if "\n<<<<<<< " in text:
        raise _Malformed("it holds merge conflict markers, and two vaults cannot be merged")
    if re.search("\nend [0-9a-f]{64}.", text, re.DOTALL):
        raise _Malformed('there is text or a blank line after its "end" line')
    if not re.fullmatch("end [0-9a-f]{64}", last):
        raise _Malformed("its last line is missing or altered, as if it was cut short")
    raise _Malformed("its checksum does not match")


def _parse_lines(version: int, text: str) -> Envelope:
    head, found, rest = text.partition("\nnonce ")
    if not found or not 1 <= head.count("\n") <= MAX_SLOTS:
        raise _Malformed(f"its header needs 1 to {MAX_SLOTS} key slots and a nonce")
    slots = tuple(map(_parse_slot, head.split("\n")[1:]))
    if len({slot.name for slot in slots}) < len(slots):
        raise _Malformed("two key slots have one name")
    nonce, _, body = rest.partition("\n")
    return Envelope(version, slots, _decode(nonce, NONCE_BYTES), _decode(body.replace("\n", "")))


def _slot_line(slot: Slot) -> str:
    costs = " m={} t={} p={}".format(*slot.costs) if slot.costs else ""
    values = " ".join(map(_encode, (slot.salt, slot.ephemeral, slot.wrapped)))
    return f"slot {slot.name} {slot.kind}{costs} {values}"


def _parse_slot(line: str) -> Slot:
    match = _SLOT_LINE.fullmatch(line)
    if not match:
        raise _Malformed("a key slot is malformed")
    name, memory, iterations, lanes, salt, ephemeral, wrapped = match.groups()
    costs = Costs(int(memory), int(iterations), int(lanes)) if memory else None
    if costs and (
        any(cost > cap for cost, cap in zip(costs, MAX_COSTS, strict=True))
        or costs.memory_kib < 8 * costs.lanes
    ):
        raise _Malformed(f'the Argon2id costs of key slot "{name}" are outside the limits')
    return Slot(
        name, _decode(salt, SALT_BYTES), costs, _decode(ephemeral, 32), _decode(wrapped, 48)
    )


def _encode(value: bytes) -> str:
    return base64.b64encode(value).decode()


def _decode(text: str, length: int | None = None) -> bytes:
    try:
        value = base64.b64decode(text)
    except ValueError:
        raise _Malformed("a value is not base64") from None
    if _encode(value) != text or length not in (None, len(value)):
        raise _Malformed("a value is not base64 of the right length")
    return value
