"""Removes known secrets from text, including their escaped and encoded spellings."""

import base64
import binascii
import functools
import itertools
import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any

from blockhost.model.byte_search import finder
from blockhost.model.outcome import MAX_MESSAGE_BYTES, Failure, bounded
from blockhost.model.secret_pieces import Span, beside_cuts, has_cut, in_wrapped_lines, pieces_of
from blockhost.model.secret_spellings import (
    ESCAPE,
    MIN_SECRET_LENGTH,
    PLAIN,
    base64_cores,
    escapes_pattern,
    usual_spellings,
)
from blockhost.model.substring_index import KEY_BYTES, SubstringIndex
from blockhost.model.violations import MAX_VIOLATIONS

MASK = "[REDACTED]"

# Up to this many secrets, searching for each is quicker than using an index.
_FEW_SECRETS = 16
_MOST_CHARACTERS_FOR_A_BYTE = 6
_LENGTH = attrgetter("length")
_LINE = re.compile("[^\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
SECRET_FIELDS = ("api_key", "access_token", "refresh_token", "password")
# No encoder wraps lines that are shorter than twice this.
_HALF_A_LINE = 16
_BACKSLASH, _DOT = b"\\."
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
        self._ends = SubstringIndex[_Secret]()
        """Finds the secrets whose start or end may stand beside a "..."."""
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
        self._shortest = min(self._shortest, len(text), MIN_SECRET_LENGTH)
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
            self._ends.discard(secret)
            self._unindexed.discard(secret)

    def _enter(self, secret: "_Secret") -> None:
        needles = (*secret.needles, *secret.needles_if_wrapped)
        self._index.add(secret, [part for part in needles if len(part) >= KEY_BYTES])
        self._ends.add(secret, secret.ends)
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

    def message(self, text: str, *, cut: bool = False) -> str:
        """Does the same as `text` for a log line or an error, and also hides pieces of secrets."""
        newest = tuple(itertools.islice(reversed(self._secrets), _FEW_SECRETS))
        return without_pieces(self.text(text, cut=cut), newest)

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
            if has_cut(text):
                found |= self._ends.search(data)
        elif len(self._secrets) == 1:
            return list(found)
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
        """Returns False for most texts that have no secret, at the speed of a few searches."""
        # A search for one byte costs next to nothing. "…" begins with 0xE2.
        is_wrapped, may_be_cut = _BACKSLASH in encoded, _DOT in encoded or 0xE2 in encoded
        find = finder(encoded)
        found: Iterable[_Secret] = self._secrets.values()
        if self._index:
            found = self._index.search(encoded) | self._unindexed
            found |= self._ends.search(encoded) if _has_cut(find) else set()
        for secret in found:
            for needle in secret.needles_if_wrapped if is_wrapped else secret.needles:
                if find(needle) >= 0:
                    return True
            # The dots come second, because a search for so few bytes is slow.
            for end in secret.ends if may_be_cut else ():
                if find(end) >= 0 and _has_cut(find):
                    return True
        return False

    def _string(self, match: re.Match[bytes]) -> bytes:
        if not self._suspect(match[0]):
            return match[0]
        text = clean = json.loads(match[0])
        for secret in self._candidates(text):
            clean = secret.remove(clean, in_output=True)
        return match[0] if clean == text else json.dumps(clean, ensure_ascii=False).encode()


@functools.lru_cache(maxsize=256)
def redactor_for(secrets: tuple[str, ...]) -> Redactor:
    return Redactor(secrets)


def without_pieces(text: str, secrets: tuple[str, ...]) -> str:
    """Returns a log line or an error without any long piece of these few secrets."""
    spans = pieces_of(secrets).spans(text) if secrets else None
    return _masked(text, spans) if spans else text


def publishable(failure: Failure, *redactors: Redactor | None) -> Failure:
    """Returns the failure without secrets, and within the size limits of an error frame."""

    def clean(text: str, limit: int) -> str:
        for redactor in filter(None, redactors):
            text = redactor.message(text)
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
        self.needle: str = max(PLAIN.findall(text), key=len, default="")
        self.cores = base64_cores(self.data) if len(text) >= MIN_SECRET_LENGTH else []
        self.needles = [needle.encode() for needle in (self.needle, *self.cores)]
        # A long key may be wrapped as it is. The halves of a short one could be ordinary words.
        is_key = self.needle == text and len(text) >= 2 * MIN_SECRET_LENGTH
        self._wrappable = [*self.cores, text] if is_key else self.cores
        # Where a line break splits one half, the other is whole.
        self._halves = [half for core in self._wrappable for half in _last_halves(core)]
        whole = [] if is_key else [self.needle]
        self.needles_if_wrapped = [needle.encode() for needle in (*self._halves, *whole)]

    @functools.cached_property
    def _forms(self) -> list[str]:
        return usual_spellings(self._text)

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str] | None:
        return escapes_pattern(self._text)

    @functools.cached_property
    def ends(self) -> list[bytes]:
        """The start and the end of each spelling, both as text and inside a JSON string."""
        if self.length < MIN_SECRET_LENGTH:
            return []
        ends = {end for form in self._forms for end in (form[:KEY_BYTES], form[-KEY_BYTES:])}
        ends |= {json.dumps(end, ensure_ascii=False)[1:-1] for end in ends}
        return [end.encode("utf-8", "surrogatepass") for end in ends]

    def remove(self, text: str, in_output: bool = False) -> str:
        if self.needle in text:
            text = text.replace(self._text, MASK)
            if self.needle != self._text and self.needle in text and ESCAPE.search(text):
                text = self._remove_escaped(text)
        if self.length >= MIN_SECRET_LENGTH and has_cut(text):
            spans = (span for form in self._forms for span in beside_cuts(text, form, in_output))
            text = _masked(text, spans)
        # A text with a whole core has its halves too, so most texts need only these searches.
        for half in self._halves:
            if half in text:
                return self._remove_encoded(text)
        return text

    def _remove_encoded(self, text: str) -> str:
        if any(core in text for core in self.cores):
            text = _BASE64_RUN.sub(self._remove_from_base64, text)
        if any(half in text for half in self._halves):
            text = _masked(text, in_wrapped_lines(text, self._wrappable))
        return text

    def _remove_escaped(self, text: str) -> str:
        if self._pattern:
            return self._pattern.sub(MASK, text)
        for form in self._forms:
            text = text.replace(form, MASK)
        return text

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


def _has_cut(find: Callable[[bytes], int]) -> bool:
    return find(b"...") >= 0 or find("…".encode()) >= 0


def _last_halves(core: str) -> tuple[str, str]:
    size = min(len(core) // 2, _HALF_A_LINE)
    return core[-2 * size : -size], core[-size:]


def _masked(text: str, spans: Iterable[Span]) -> str:
    """Returns the text with one mask in place of each group of spans that overlap."""
    parts, kept_from = list[str](), 0
    for start, end in sorted(spans):
        if start >= kept_from:
            parts += [text[kept_from:start], MASK]
        kept_from = max(kept_from, end)
    return "".join([*parts, text[kept_from:]]) if parts else text
