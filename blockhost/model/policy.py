"""The operator's settings that apply to every run."""

from collections.abc import Mapping

from msgspec import Struct, field

TOKEN_KINDS = ("input", "output", "cache_read", "cache_creation")
"""The kinds of token that a run counts and that have a rate, in the order of `Usage.tokens`."""


class Policy(Struct, frozen=True):
    max_output_size: int = 256 * 2**20
    require_approval: bool = True
    token_rates: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
