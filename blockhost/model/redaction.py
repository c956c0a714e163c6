"""Removes known secrets from text, including their escaped and encoded spellings."""

import base64
import binascii
import functools
import html
import json
import re
import sys
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any
from urllib.parse import quote, quote_plus

from blockhost.model.outcome import MAX_MESSAGE_BYTES, Failure, bounded
from blockhost.model.substring_index import KEY_BYTES, SubstringIndex
from blockhost.model.violations import MAX_VIOLATIONS

MASK = "[REDACTED]"
# Shorter secrets would match ordinary words and numbers.
MIN_SECRET_LENGTH = 8

_MAX_PATTERN_PARTS = 64
# Up to this many secrets, searching for each is quicker than using an index.
_FEW_SECRETS = 16
_MOST_CHARACTERS_FOR_A_BYTE = 6
_LENGTH = attrgetter("length")
_LINE = re.compile("[^\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
SECRET_FIELDS = ("api_key", "access_token", "refresh_token", "password")
# Characters that no JSON, repr or URL encoder changes.
_PLAIN = re.compile(r"[A-Za-z0-9_.-]+")
_PARTS = re.compile(rf"{_PLAIN.pattern}|\\+|.", re.DOTALL)
# Every escaped spelling has one of these.
_ESCAPE = re.compile(r"[\\%&+]")
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]{8,}={0,2}")
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')


def secrets_of(credential: Mapping[str, Any]) -> Iterator[str]:
    """Yields the texts to hide, given a credential's plain fields. User names are not hidden."""
    values = [credential.get(name) for name in SECRET_FIELDS]
    for header in (credential.get("headers") or {}).values():
        values += [header, header.partition(" ")[2]]  # "Bearer TOKEN" also hides TOKEN.
    for value in values:
        if value and len(value) >= MIN_SECRET_LENGTH:
            yield value


def texts_to_hide(secret: str) -> Iterator[str]:
    """Yields the secret and its lines. Logs are handled by the line, and a PEM key has many."""
    yield secret
    for match in _LINE.finditer(secret):
        line = match[0].strip()
        if len(line) >= MIN_SECRET_LENGTH and line != secret:
            yield line


class Redactor:
    """Replaces secrets by `MASK`."""

    def __init__(self, secrets: tuple[str, ...] = ()) -> None:
        self._secrets: dict[str, _Secret] = {}
        self._uses: Counter[str] = Counter()
        self._index = SubstringIndex[_Secret]()
        self._starts = SubstringIndex[_Secret]()
        """Finds the secrets that may have been shortened to their start and "..."."""
        self._unindexed: set[_Secret] = set()
        """Secrets whose escaped spellings have too little in common for the index."""
        self._shortest = sys.maxsize
        for secret in secrets:
            for text in texts_to_hide(secret):
                self.add(text)

    def add(self, text: str) -> None:
        """Hides one of `texts_to_hide` until it is discarded as often as it was added."""
        self._uses[text] += 1
        if text in self._secrets:
            return
        secret = self._secrets[text] = _known(text) if len(text) <= 4096 else _Secret(text)
        self._shortest = min(self._shortest, len(text))
        # A worker makes a redactor for each run, so a few secrets must not pay for an index.
        if self._index:
            self._enter(secret)
        elif len(self._secrets) > _FEW_SECRETS:
            for each in self._secrets.values():
                self._enter(each)

    def discard(self, text: str) -> None:
        self._uses[text] -= 1
        if not self._uses[text]:
            del self._uses[text]
            secret = self._secrets.pop(text)
            self._index.discard(secret)
            self._starts.discard(secret)
            self._unindexed.discard(secret)

    def _enter(self, secret: "_Secret") -> None:
        self._index.add(secret, [part for part in secret.needles if len(part) >= KEY_BYTES])
        if len(secret.data) >= KEY_BYTES:
            self._starts.add(secret, [secret.data[:KEY_BYTES]])
        if len(secret.needle) < KEY_BYTES:
            self._unindexed.add(secret)

    def text(self, text: str, *, cut: bool = False) -> str:
        """Returns the text without secrets.

        Set `cut` if the text has been truncated. Its end is then dropped, because it may be the
        first part of a secret.
        """
        for secret in self._candidates(text):
            text = secret.remove(text)
        return self._without_end(text) if cut else text

    def text_in_steps(self, text: str, *, cut: bool = False) -> Generator[None, None, str]:
        """Does the same as `text`, and yields after each secret so that the caller can pause."""
        for secret in self._candidates(text):
            text = secret.remove(text)
            yield
        return self._without_end(text) if cut else text

    def _candidates(self, text: str) -> "list[_Secret]":
        """Returns the secrets that the text may contain.

        The longest comes first, or a secret that contains another would stay half visible.
        """
        found: Iterable[_Secret] = self._secrets.values()
        if self._index:
            data = text.encode("utf-8", "surrogatepass")
            found = self._index.search(data)
            found |= {secret for secret in self._unindexed if secret.needle in text}
            if "..." in text:
                found |= self._starts.search(data)
        return sorted(found, key=_LENGTH, reverse=True)

    def _without_end(self, text: str) -> str:
        longest = max((len(secret.data) for secret in self._secrets.values()), default=0)
        return text[: max(0, len(text) - _MOST_CHARACTERS_FOR_A_BYTE * longest)]

    def json(self, encoded: bytes) -> bytes:
        """Redacts a JSON text's strings and keys. Returns the same object if it has no secret."""
        if len(encoded) < self._shortest or not self._suspect(encoded):
            return encoded
        clean = _JSON_STRING.sub(self._string, encoded)
        return encoded if clean == encoded else clean

    def _suspect(self, encoded: bytes) -> bool:
        found: Iterable[_Secret] = self._secrets.values()
        if self._index:
            found = self._index.search(encoded) | self._unindexed
        return any(needle in encoded for secret in found for needle in secret.needles)

    def _string(self, match: re.Match[bytes]) -> bytes:
        if not self._suspect(match[0]):
            return match[0]
        text = json.loads(match[0])
        clean = self.text(text)
        return match[0] if clean == text else json.dumps(clean, ensure_ascii=False).encode()


@functools.lru_cache(maxsize=256)
def redactor_for(secrets: tuple[str, ...]) -> Redactor:
    return Redactor(secrets)


def publishable(failure: Failure, *redactors: Redactor | None) -> Failure:
    """Returns the failure without secrets, and within the size limits of an error frame."""

    def clean(text: str, limit: int) -> str:
        for redactor in filter(None, redactors):
            text = redactor.text(text)
        return bounded(text, limit)

    return Failure(
        failure.code,
        clean(failure.message, MAX_MESSAGE_BYTES) or failure.code.name,
        clean(failure.exception_type, 256),
        [(clean(at, 1024), clean(why, 1024)) for at, why in failure.violations[:MAX_VIOLATIONS]],
        failure.retryable,
        clean(failure.traceback, 16 * 1024),
        failure.retry_after,
    )


class _Secret:
    def __init__(self, text: str) -> None:
        self._text = text
        self.length = len(text)
        self.data = text.encode("utf-8", "surrogatepass")
        # Every escaped spelling contains this part, so a quick search for it rules most text out.
        self.needle: str = max(_PLAIN.findall(text), key=len, default="")
        self.cores = _base64_cores(self.data) if len(text) >= MIN_SECRET_LENGTH else []
        self.needles = [needle.encode() for needle in (self.needle, *self.cores)]

    @functools.cached_property
    def _escaped(self) -> re.Pattern[str] | list[str]:
        """Returns a pattern that matches any mix of escapes.

        For a long secret that would be slow to compile, so the usual spellings are listed instead.
        """
        text = self._text
        if len(text) <= 4096 and len(parts := _PARTS.findall(text)) <= _MAX_PATTERN_PARTS:
            return re.compile("".join(map(_spellings, parts)))
        quoted = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text))
        urls = (quote(self.data), quote(self.data, safe=""), quote_plus(self.data))
        return [*(form[1:-1] for form in quoted), repr(self.data)[2:-1], *urls, html.escape(text)]

    def remove(self, text: str) -> str:
        if self.needle in text:
            text = text.replace(self._text, MASK)
            if self.needle != self._text and self.needle in text and _ESCAPE.search(text):
                text = self._remove_escaped(text)
        if "..." in text and self._text[:MIN_SECRET_LENGTH] in text:
            text = "...".join(map(self._remove_start, text.split("...")))
        if any(core in text for core in self.cores):
            text = _BASE64_RUN.sub(self._remove_from_base64, text)
        return text

    def _remove_escaped(self, text: str) -> str:
        if isinstance(self._escaped, re.Pattern):
            return self._escaped.sub(MASK, text)
        for form in self._escaped:
            text = text.replace(form, MASK)
        return text

    def _remove_start(self, text: str) -> str:
        """Removes the start of the secret from the end of the text.

        Pydantic's messages, among others, shorten a long value to its start and "...".
        """
        at = text.find(self._text[:MIN_SECRET_LENGTH], max(0, len(text) - len(self._text)))
        return text[:at] + MASK if at >= 0 and self._text.startswith(text[at:]) else text

    def _remove_from_base64(self, match: re.Match[str]) -> str:
        if not any(core in match[0] for core in self.cores):
            return match[0]
        if match[0] != match.string:
            return MASK  # The base64 is part of a longer text, such as an HTTP Basic header.
        # The whole text may be a `bytes` value, which has to stay decodable.
        try:
            data = base64.b64decode(match[0], validate=True)
        except binascii.Error:
            return MASK
        if self.data not in data:
            return MASK
        return base64.b64encode(data.replace(self.data, MASK.encode())).decode()


_known = functools.lru_cache(maxsize=1024)(_Secret)


def _base64_cores(data: bytes) -> list[str]:
    """Returns the base64 characters that depend on `data` alone, for each of three alignments."""
    cores = []
    for offset, skip in enumerate((0, 2, 3)):
        encoded = base64.b64encode(bytes(offset) + data).decode()
        cores.append(encoded[skip : (offset + len(data)) * 8 // 6])
    return cores


def _spellings(part: str) -> str:
    """Returns a pattern for one part of a secret.

    Encoders disagree on what to escape, so each character may be spelt in any way. It may also be
    escaped twice, as in the repr of a JSON text.
    """
    if _PLAIN.fullmatch(part):
        return re.escape(part)
    if part[0] == "\\":
        return rf"(?:\\|%(?:25)?5[Cc]){{{len(part)},{4 * len(part)}}}"
    data = part.encode("utf-8", "surrogatepass")
    escapes = {json.dumps(part)[1:-1], ascii(part)[1:-1], repr(data)[2:-1], f"\\u{ord(part):04x}"}
    forms = [re.escape(form).replace("\\\\", r"\\{1,2}") for form in sorted(escapes)]
    forms.append("".join(f"%(?:25)?{byte:02x}" for byte in data))
    forms.append(re.escape(html.escape(part)))
    if part == " ":
        forms.append(r"\+")
    # Longer spellings come first, or a secret that ends in "%" would leave "25" behind.
    forms.sort(key=len, reverse=True)
    return rf"(?:(?i:{'|'.join(forms)})|\\{{0,3}}{re.escape(part)})"
