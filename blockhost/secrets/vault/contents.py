"""An open vault in memory, and its conversion from and to bytes. This module does no I/O."""

import base64
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from blockhost.model.credentials import Entry
from blockhost.secrets.vault import envelope
from blockhost.secrets.vault.errors import VaultError, WrongKey
from blockhost.secrets.vault.keys import PASSPHRASE, Key, Slot, Stretcher, public_half
from blockhost.secrets.vault.records import Records, to_json
from blockhost.secrets.vault.stretch import stretch


@dataclass(frozen=True)
class Contents:
    """The keys and credentials of a vault. It is immutable, so each change returns a copy."""

    data_key: bytes = field(repr=False)
    slots: tuple[Slot, ...]
    public_keys: Mapping[str, bytes] = field(repr=False)
    entries: Mapping[str, Entry]
    opened_by: str = ""
    """The name of the slot that the key fitted."""

    @classmethod
    def empty(cls) -> Self:
        return cls(os.urandom(32), (), {}, {})

    @property
    def version(self) -> int:
        """The oldest format that can hold these credentials.

        A reader of version 1 would ignore an owner, and give the credential to every user.
        """
        return 2 if any(entry.owner is not None for entry in self.entries.values()) else 1

    def with_entry(self, entry: Entry) -> Self:
        return replace(self, entries={**self.entries, entry.id: entry})

    def without_entry(self, entry_id: str) -> Self:
        return replace(self, entries={k: v for k, v in self.entries.items() if k != entry_id})

    def slot_of(self, key: Key) -> Slot | None:
        for slot in self.slots:
            if slot.kind == key.kind and slot.unwrap(key.private_half(slot)):
                return slot
        return None

    def with_slot(self, key: Key, name: str | None = None) -> Self:
        name = name or self._free_name(key.kind)
        if name in self.public_keys:
            raise VaultError(f'there is already a key slot "{name}"', "choose another --name")
        if len(self.slots) >= envelope.MAX_SLOTS:
            raise VaultError(
                f"a vault has at most {envelope.MAX_SLOTS} key slots",
                "free one with `blockhost vault slot remove`",
            )
        slot = key.new_slot(name)
        public = public_half(key.private_half(slot))
        return replace(
            self,
            slots=(*self.slots, slot.wrapping(self.data_key, public)),
            public_keys={**self.public_keys, name: public},
        )

    def rotated(self, *, without_slot: str | None = None) -> Self:
        """Returns a copy with a new data key.

        This is the only way to remove a slot, because the slot's holder knows the old data key.
        """
        data_key = os.urandom(32)
        public_keys = {k: v for k, v in self.public_keys.items() if k != without_slot}
        slots = tuple(
            slot.wrapping(data_key, public_keys[slot.name])
            for slot in self.slots
            if slot.name in public_keys
        )
        return replace(self, data_key=data_key, slots=slots, public_keys=public_keys)

    def seal(self, records: Records | None = None) -> bytes:
        public_keys = {k: base64.b64encode(v).decode() for k, v in self.public_keys.items()}
        lines = (records or Records()).lines_of(self.entries.values())
        plain = "\n".join([to_json({"public_keys": public_keys}), *lines, ""]).encode()
        nonce = os.urandom(envelope.NONCE_BYTES)
        version = self.version
        header = envelope.header(version, self.slots, nonce)
        body = AESGCM(self.data_key).encrypt(nonce, plain, header)
        return envelope.render(envelope.Envelope(version, self.slots, nonce, body))

    def _free_name(self, kind: str) -> str:
        names = (f"{kind}-{number}" for number in range(1, len(self.slots) + 2))
        return next(name for name in names if name not in self.public_keys)


def unseal(
    data: bytes,
    keys: Sequence[Key],
    name: str,
    stretcher: Stretcher = stretch,
    records: Records | None = None,
) -> tuple[Contents, Key]:
    """Opens a file's bytes with the first key that fits, and says which one did."""
    version, slots, nonce, body = envelope.parse(data, name)
    header = envelope.header(version, slots, nonce)
    for key in keys:
        for slot in slots:
            if slot.kind == key.kind and (
                data_key := slot.unwrap(key.private_half(slot, stretcher))
            ):
                try:
                    plain = AESGCM(data_key).decrypt(nonce, body, header)
                    return _read_body(plain, data_key, slots, slot.name, records or Records()), key
                except InvalidTag:
                    raise envelope.damaged(name, "it fails authentication") from None
                except (ValueError, LookupError, TypeError, RecursionError):
                    raise envelope.damaged(name, "its records are malformed") from None
    origins = " or ".join(dict.fromkeys(key.origin for key in keys))
    hint = "use the key of one of its slots: " + ", ".join(f"{s.name} ({s.kind})" for s in slots)
    if any(key.kind == PASSPHRASE and key.secret != key.secret.strip() for key in keys):
        hint = "the passphrase begins or ends with white space, which counts; is that meant?"
    raise WrongKey(f"wrong key: vault {name} does not open with {origins}", hint)


def _read_body(
    plain: bytes, data_key: bytes, slots: tuple[Slot, ...], opened_by: str, records: Records
) -> Contents:
    first, *lines = plain.decode().removesuffix("\n").split("\n")
    stored = json.loads(first)["public_keys"]
    public_keys = {slot.name: base64.b64decode(stored[slot.name]) for slot in slots}
    entries = records.entries_of(lines)
    if len(entries) < len(lines) or any(len(key) != 32 for key in public_keys.values()):
        raise ValueError
    return Contents(data_key, slots, public_keys, entries, opened_by)
