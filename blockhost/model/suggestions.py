"""Finds what a misspelt name may have meant."""

from collections.abc import Iterable


def close_matches(word: str, known: Iterable[str], n: int, cutoff: float = 0.6) -> list[str]:
    """Returns up to `n` of the known names that resemble the word, with the nearest first."""
    import difflib  # Most processes never meet a misspelling.

    return difflib.get_close_matches(word, known, n, cutoff)
