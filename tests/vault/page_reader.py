"""A second reader, which follows docs/vault-format.md step by step and imports no blockhost."""

import codecs
import hashlib
import hmac
import json
import unicodedata
from base64 import b64decode

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id


def hkdf(secret, salt, info):
    return hmac.digest(hmac.digest(salt, secret, "sha256"), info + b"\x01", "sha256")


def read(data, *, key=None, passphrase=None):
    """Returns the credentials, and the data key."""
    utf16 = data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    text = data.decode("utf-16" if utf16 else "utf-8-sig")
    lines = text.replace("\r\n", "\n").removesuffix("\n").encode("ascii").splitlines(keepends=True)

    assert lines[0] in (b"blockhost-vault 1\n", b"blockhost-vault 2\n")
    assert lines[-1] == b"end " + hashlib.sha256(b"".join(lines[:-1])).hexdigest().encode()
    nonce_at = next(number for number, line in enumerate(lines) if line.startswith(b"nonce "))
    assert all(len(line) <= 77 for line in lines[nonce_at:])

    for line in lines[1:nonce_at]:
        _, name, kind, *costs, salt, ephemeral, wrapped = line.decode().split()
        salt, ephemeral, wrapped = map(b64decode, (salt, ephemeral, wrapped))
        if kind == "key-file" and key:
            seed = hkdf(b64decode(key), salt, b"blockhost-vault 1 key-file")
        elif kind == "passphrase" and passphrase:
            m, t, p = (int(cost[2:]) for cost in costs)
            salt = b"blockhost-vault 1 passphrase" + salt
            argon = Argon2id(salt=salt, length=32, memory_cost=m, iterations=t, lanes=p)
            seed = argon.derive(unicodedata.normalize("NFC", passphrase).encode())
        else:
            continue
        private = X25519PrivateKey.from_private_bytes(seed)
        public = private.public_key().public_bytes_raw()
        shared = private.exchange(X25519PublicKey.from_public_bytes(ephemeral))
        wrap_key = hkdf(shared, ephemeral + public, b"blockhost-vault 1 slot")
        try:
            data_key = AESGCM(wrap_key).decrypt(bytes(12), wrapped, None)
        except InvalidTag:
            continue

        nonce = b64decode(lines[nonce_at].split()[1])
        body = b64decode(b"".join(lines[nonce_at + 1 : -1]))
        plain = AESGCM(data_key).decrypt(nonce, body, b"".join(lines[: nonce_at + 1]))
        first, *credentials = map(json.loads, plain.splitlines())
        assert b64decode(first["public_keys"][name]) == public
        return credentials, data_key
    raise LookupError("wrong key")
