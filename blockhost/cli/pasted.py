"""Finds the JSON in text that someone pasted from a chat, a wiki or a source file."""

import json
import re

_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
# `https://` and `a#b` outside a string are mistakes, and must not be hidden as comments.
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|(?<![\w:])(?://|#)[^\r\n]*|/\*(?s:.*?)(\*/|\Z)")
_FENCE = re.compile(r"^[ \t]*(?:`{3,}|~{3,})[^`{\[\r\n]*\r?$", re.MULTILINE)
_INLINE_CODE = re.compile(r"\s*(`+)(?:json\w*)?\s*([{\[].*[}\]])\s*\1\s*", re.DOTALL)
_MISTAKES = {
    r"(?m)^[ \t]*(```|~~~)": "give one code block, with both of its fences",
    "[\u201c\u201d\u2018\u2019]": 'replace the typographic quotes with plain ones (")',
    "[\u00a0\u200b\u202f\ufeff]": "remove the invisible characters, such as no-break spaces",
    "'": "JSON needs double quotes, not single ones",
    r",\s*[}\]]": "remove the comma before the closing bracket",
    r"\b(True|False|None)\b": "JSON spells them true, false and null",
    r"[{,]\s*[A-Za-z_]\w*\s*:": "put double quotes around each name",
    r"\A\s*[^\s{\[]": "remove the text before the JSON",
    r"\}\s*\{": "give one object, or for `run` several with --batch",
}

# Numbers stay text, because only the places of values are needed and they may be of any size.
SCANNER = json.JSONDecoder(parse_int=str, parse_float=str)


def unwrapped(text: str) -> str:
    """Returns the text without comments, and without a code fence and what stands around it.

    Valid JSON comes back unchanged, and each line keeps its number. So does text that has nothing
    but comments, so that it cannot be taken for an empty input.
    """
    inner = without_comments(_inside_fence(text))
    return inner if inner.strip() else text


def has_fence(text: str) -> bool:
    return bool(_FENCE.search(text))


def _inside_fence(text: str) -> str:
    fences = list(_FENCE.finditer(text)) if "```" in text or "~~~" in text else []
    if len(fences) == 2:
        start, end = fences[0].end(), fences[1].start()
        # JSON outside the fence would be lost without a word.
        if re.search(r'\{\s*"', text[: fences[0].start()] + text[end:]):
            return text
    elif len(fences) < 2 and (inline := _INLINE_CODE.fullmatch(text)):
        start, end = inline.span(2)
    else:
        return text
    return "\n" * text.count("\n", 0, start) + text[start:end]


def without_comments(text: str) -> str:
    if not ("//" in text or "#" in text or "/*" in text):
        return text

    def kept(match: re.Match[str]) -> str:
        is_comment = match[1] is None and match[2] != ""  # An unclosed /* stays, as an error.
        return " " + "\n" * match[0].count("\n") if is_comment else match[0]

    return _STRING_OR_COMMENT.sub(kept, text)


def likely_mistake(text: str) -> str:
    """Returns advice for text that is not JSON, or "" if it is or the mistake is not a known one.

    The advice never quotes the text, which may hold a secret.
    """
    try:
        SCANNER.decode(text)
    except json.JSONDecodeError:
        outside_strings = re.sub(_STRING, '""', text)
        found = (advice for sign, advice in _MISTAKES.items() if re.search(sign, outside_strings))
        return next(found, "")
    except RecursionError:
        pass
    return ""
