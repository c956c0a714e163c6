"""Checks the text that becomes part of a path on the server."""

import re

from blockhost.secrets.fields import MAX_NAME_LENGTH

PATH_RULE = (
    f"a path has at most {MAX_NAME_LENGTH} printable characters, no empty or `.` part, "
    "and no `..`, `\\`, `%`, `?` or `#`"
)

# These characters are escaped when they are sent, but a proxy on the way might unescape them.
_MISLEADING = re.compile(r"\.\.|[\\%?#]")


def is_plain_path(path: str) -> bool:
    """Returns whether the path stays below whatever it is appended to."""
    return (
        len(path) <= MAX_NAME_LENGTH
        and path.isprintable()
        and not _MISLEADING.search(path)
        and all(part not in ("", ".") and part == part.strip() for part in path.split("/"))
    )


def path_of(entry_id: str) -> str:
    """Returns the part of an id that follows the store's name."""
    return entry_id.partition(":")[2]
