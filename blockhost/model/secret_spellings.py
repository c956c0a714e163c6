"""The ways in which libraries write a secret: escaped, or encoded as base64."""

import base64
import json
import re
from urllib.parse import quote, quote_plus

# Shorter secrets would match ordinary words and numbers.
MIN_SECRET_LENGTH = 8
# Characters that no JSON, repr or URL encoder changes.
PLAIN = re.compile(r"[A-Za-z0-9_.-]+")
# Every escaped spelling has one of these.
ESCAPE = re.compile(r"""[\\%&+~'"]""")

_PARTS = re.compile(rf"{PLAIN.pattern}|\\+|.", re.DOTALL)
_MAX_PATTERN_PARTS = 64
# How URL queries, JSON Pointers, XML, SQL, CSV and shells write some characters.
_OTHER_FORMS = {
    " ": ["+"],
    "/": ["~1"],
    "~": ["~0"],
    "'": ["&apos;", "''", "'\"'\"'"],
    '"': ['""'],
}
# These match `html.escape`, whose module would load a large table of entities into every process.
_XML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_HTML = _XML | str.maketrans({'"': "&quot;", "'": "&#x27;"})


def usual_spellings(secret: str) -> list[str]:
    """Returns the secret, and what the commonest encoders make of it."""
    if PLAIN.fullmatch(secret):
        return [secret]
    data = secret.encode("utf-8", "surrogatepass")
    quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
    urls = (quote(data), quote(data, safe=""), quote_plus(data))
    xml = secret.translate(_XML)
    forms = [secret, *(form[1:-1] for form in quoted), repr(data)[2:-1], *urls]
    forms += [secret.translate(_HTML), xml.replace("'", "&#39;").replace('"', "&#34;")]
    forms += [xml, xml.replace("'", "&apos;"), secret.replace("~", "~0").replace("/", "~1")]
    forms += [secret.replace('"', '""'), secret.replace("'", "''"), secret.replace("'", "'\"'\"'")]
    return list(dict.fromkeys(forms))


def escapes_pattern(secret: str) -> re.Pattern[str] | None:
    """Returns a pattern for any mix of escapes, or None if that would be slow to compile."""
    if len(secret) <= 4096 and len(parts := _PARTS.findall(secret)) <= _MAX_PATTERN_PARTS:
        return re.compile("".join(map(_part_pattern, parts)))
    return None


def base64_cores(data: bytes) -> list[str]:
    """Returns the base64 characters that depend on `data` alone.

    There are three alignments, and the standard and the URL-safe alphabet, which seldom differ.
    """
    cores = []
    for offset, skip in enumerate((0, 2, 3)):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            cores.append(
                encode(bytes(offset) + data)[skip : (offset + len(data)) * 8 // 6].decode()
            )
    return list(dict.fromkeys(cores))


def _part_pattern(part: str) -> str:
    """Returns a pattern for one part of a secret.

    Encoders disagree on what to escape, so each character may be spelt in any way. It may also be
    escaped twice, as in the repr of a JSON text.
    """
    if PLAIN.fullmatch(part):
        return re.escape(part)
    if part[0] == "\\":
        return rf"(?:\\|%(?:25)?5[Cc]){{{len(part)},{4 * len(part)}}}"
    data = part.encode("utf-8", "surrogatepass")
    escapes = {json.dumps(part)[1:-1], ascii(part)[1:-1], repr(data)[2:-1], f"\\u{ord(part):04x}"}
    forms = [re.escape(form).replace("\\\\", r"\\{1,2}") for form in sorted(escapes)]
    forms.append("".join(f"%(?:25)?{byte:02x}" for byte in data))
    forms.append(f"&#(?:0?{ord(part)}|x0?{ord(part):x});")
    forms += map(re.escape, [part.translate(_HTML), *_OTHER_FORMS.get(part, ())])
    # Longer spellings come first, or a secret that ends in "%" would leave "25" behind.
    forms.sort(key=len, reverse=True)
    return rf"(?:(?i:{'|'.join(forms)})|\\{{0,3}}{re.escape(part)})"
