"""The limits on a block's runs, and how an author's and an operator's are combined."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

_RATE = re.compile(r"\s*([1-9][0-9]{0,8})\s*/\s*([smh])\s*")
_WINDOWS = {"s": 1.0, "m": 60.0, "h": 3600.0}
# Counts travel as 32-bit numbers, and a timeout must fit a timer.
_LARGEST = 10**9


class Rate(NamedTuple):
    starts: int
    seconds: float


class Limits(Struct, frozen=True):
    """The arguments of `blockhost.limits`, which describes them. None means that one is not set."""

    concurrency: int | None = None
    rate: str | None = None
    workers: int | None = None
    timeout: float | None = None
    group: str | None = None
    per: str | None = None

    def parsed_rate(self) -> Rate | None:
        match = _RATE.fullmatch(self.rate or "")
        return Rate(int(match[1]), _WINDOWS[match[2]]) if match else None

    def over(self, other: "Limits") -> "Limits":
        """Returns these limits, with those of `other` where these have none."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return replace(other, **given)


NO_LIMITS = Limits()
LIMIT_NAMES = Limits.__struct_fields__


class BadLimit(ValueError):
    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"the limit `{name}` {problem}")
        self.name = name
        self.problem = problem


def checked(limits: Limits) -> Limits:
    """Returns the limits with the rate in its usual spelling, or raises BadLimit."""
    for name in ("concurrency", "workers"):
        count = getattr(limits, name)
        if count is not None and not (type(count) is int and 1 <= count <= _LARGEST):
            raise BadLimit(name, f"must be a whole number from 1 to {_LARGEST:,}")
    seconds: Any = limits.timeout
    if seconds is not None and not (type(seconds) in (int, float) and 0 < seconds <= _LARGEST):
        raise BadLimit("timeout", f"must be a number of seconds above 0, up to {_LARGEST:,}")
    group: Any = limits.group
    if group is not None and not (isinstance(group, str) and re.fullmatch(r"[\w.-]{1,64}", group)):
        raise BadLimit("group", "must be a name of up to 64 letters, digits, dots and hyphens")
    if limits.per not in (None, "credential", "host"):
        raise BadLimit("per", 'must be "credential", or "host" to count all credentials together')
    rate: Any = limits.rate
    if rate is None:
        return limits
    if not (isinstance(rate, str) and _RATE.fullmatch(rate)):
        raise BadLimit("rate", 'must be written as "5/s", "100/m" or "1000/h"')
    return replace(limits, rate="".join(rate.split()))


def resolve(declared: Mapping[str, Limits], tables: Mapping[str, Limits]) -> dict[str, Limits]:
    """Returns the limits that apply to each block, by its name.

    `declared` has the authors' limits by block, and `tables` has the operator's by block or group.
    For each limit a block's table wins over its group's, and that wins over the decorator. The
    blocks of a group share their limits, so where they disagree the strictest holds. Only the
    timeout stays a block's own if it has one.
    """
    members: dict[tuple[bool, str], list[str]] = {}
    for name, limits in declared.items():
        group = tables.get(name, NO_LIMITS).group or limits.group
        members.setdefault((bool(group), group or name), []).append(name)
    result = {}
    for (is_group, label), names in members.items():
        of_group = tables.get(label, NO_LIMITS) if is_group else NO_LIMITS
        of_blocks = _strictest(tables.get(name, NO_LIMITS) for name in names)
        of_authors = _strictest(declared[name] for name in names)
        shared = of_blocks.over(of_group).over(of_authors)
        for name in names:
            own = tables.get(name, NO_LIMITS).over(of_group).over(declared[name])
            result[name] = replace(
                shared,
                timeout=own.timeout or shared.timeout,
                group=label if is_group else None,
                per="credential" if shared.per == "credential" else None,
            )
    return result


def _strictest(candidates: Iterable[Limits]) -> Limits:
    each = list(candidates)

    def least(name: str) -> Any:
        return min(filter(None, (getattr(limits, name) for limits in each)), default=None)

    def starts_a_second(limits: Limits) -> float:
        rate = limits.parsed_rate()
        return rate.starts / rate.seconds if rate else math.inf

    pers = {limits.per for limits in each}
    return Limits(
        concurrency=least("concurrency"),
        rate=min(each, key=starts_a_second).rate,
        workers=least("workers"),
        timeout=least("timeout"),
        per=next((per for per in ("host", "credential") if per in pers), None),
    )
