"""Keys, and the slots in which the data key is wrapped for them.

Each key stands for an X25519 pair, and a slot is wrapped to the public half. That lets
the holder of one key replace the data key for every slot, with the other keys offline.
The public halves are stored inside the encrypted body: in the header, they would let
anyone write a vault that those keys accept.
"""

import base64
import os
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from blockhost._errors import ConfigError
from blockhost.secrets.vault.stretch import Costs, stretch

KEY_FILE = "key-file"
PASSPHRASE = "passphrase"
COSTS = Costs(memory_kib=64 * 1024, iterations=3, lanes=4)
# Argon2id runs with the file's costs before the file can be authenticated, so they are capped.
MAX_COSTS = Costs(memory_kib=256 * 1024, iterations=8, lanes=16)
SALT_BYTES = 16
# Each wrapping key is used once, so its nonce can be fixed.
_WRAP_NONCE = bytes(12)

Stretcher = Callable[[bytes, bytes, Costs], bytes]


@dataclass(frozen=True)
class Slot:
    name: str
    salt: bytes
    costs: Costs | None
    """Set for a passphrase, None for a key file."""
    ephemeral: bytes = b""
    wrapped: bytes = b""

    @property
    def kind(self) -> str:
        return KEY_FILE if self.costs is None else PASSPHRASE

    def wrapping(self, data_key: bytes, public: bytes) -> "Slot":
        """Returns a copy of this slot that holds the given data key."""
        private = X25519PrivateKey.generate()
        ephemeral = public_half(private)
        shared = private.exchange(X25519PublicKey.from_public_bytes(public))
        wrapped = _wrapper(shared, ephemeral, public).encrypt(_WRAP_NONCE, data_key, None)
        return Slot(self.name, self.salt, self.costs, ephemeral, wrapped)

    def unwrap(self, private: X25519PrivateKey) -> bytes | None:
        try:
            shared = private.exchange(X25519PublicKey.from_public_bytes(self.ephemeral))
            wrapper = _wrapper(shared, self.ephemeral, public_half(private))
            return wrapper.decrypt(_WRAP_NONCE, self.wrapped, None)
        except (InvalidTag, ValueError):  # ValueError: a point of low order
            return None


@dataclass(frozen=True)
class Key:
    """A key file's 32 bytes or a passphrase. It remembers what it has derived."""

    kind: str
    secret: bytes = field(repr=False)
    origin: str = field(compare=False)
    """Where it came from, for messages."""
    _derived: dict[tuple[bytes, Costs | None], X25519PrivateKey] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @classmethod
    def from_text(cls, text: str, origin: str) -> Self:
        text = text.strip()
        if re.fullmatch(r"[0-9A-Fa-f]{64}", text):
            return cls(KEY_FILE, bytes.fromhex(text), origin)
        if re.fullmatch(r"[\w+/-]{42}[AEIMQUYcgkosw048]=?", text, re.ASCII):
            return cls(KEY_FILE, base64.urlsafe_b64decode(text[:43] + "="), origin)
        raise ConfigError(
            f"{origin} does not hold a vault key, which is 32 bytes in base64 or hex",
            "`blockhost vault init` writes one; for a passphrase, use --passphrase-file",
        )

    @classmethod
    def from_passphrase(cls, text: str, origin: str) -> Self:
        text = text.rstrip("\r\n")  # Nobody could type these at a prompt.
        if not text:
            raise ConfigError(f"{origin} is empty", "give a passphrase")
        # Keyboards and systems differ in how they compose a letter with its accent.
        secret = unicodedata.normalize("NFC", text).encode(errors="surrogateescape")
        return cls(PASSPHRASE, secret, origin)

    def new_slot(self, name: str) -> Slot:
        return Slot(name, os.urandom(SALT_BYTES), COSTS if self.kind == PASSPHRASE else None)

    def private_half(self, slot: Slot, stretcher: Stretcher = stretch) -> X25519PrivateKey:
        settings = (slot.salt, slot.costs)
        if settings not in self._derived:
            if slot.costs is None:
                seed = _hkdf(self.secret, slot.salt, b"blockhost-vault 1 key-file")
            else:
                seed = stretcher(self.secret, slot.salt, slot.costs)
            self._derived[settings] = X25519PrivateKey.from_private_bytes(seed)
        return self._derived[settings]


def new_key_text() -> str:
    return base64.b64encode(os.urandom(32)).decode()


def public_half(private: X25519PrivateKey) -> bytes:
    return private.public_key().public_bytes_raw()


def _wrapper(shared: bytes, ephemeral: bytes, public: bytes) -> AESGCM:
    return AESGCM(_hkdf(shared, ephemeral + public, b"blockhost-vault 1 slot"))


def _hkdf(secret: bytes, salt: bytes, label: bytes) -> bytes:
    return HKDF(SHA256(), length=32, salt=salt, info=label).derive(secret)
