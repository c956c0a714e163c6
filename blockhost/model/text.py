"""Makes text that someone else wrote fit to appear in a message."""


def printable(text: str) -> str:
    """Returns the text with each lone surrogate escaped, so that UTF-8 can carry it."""
    return text.encode(errors="backslashreplace").decode()


def excerpt(value: object, limit: int = 200) -> str:
    """Returns the value as printable text, cut off after `limit` characters."""
    text = str(value)
    return printable(text[:limit] + "..." if len(text) > limit else text)
