"""Removes the OTEL_* variables that would make OpenTelemetry's SDK raise an exception.

A platform may set these variables for every container, with values meant for another language's
SDK. The specification says to treat an empty value as unset, and to warn about a bad one and go
on. Python's SDK raises for many of them, and which ones depends on its version. So this module
tries the values instead of knowing their formats.
"""

import logging
import os
import re
from collections.abc import Callable

# These say where traces go and how they are protected. It is better to send none than to send them
# without one of these. The propagators are checked by name, because the SDK reads them only once.
_NEVER_DROPPED = re.compile(
    r".*_(ENDPOINT|PROTOCOL|HEADERS|INSECURE|CERTIFICATE|CLIENT_KEY|CREDENTIAL_PROVIDER|PROPAGATORS)"
)


def drop_empty() -> None:
    """Removes the variables that hold nothing but white space."""
    for name in _names():
        if not os.environ[name].strip():
            del os.environ[name]


def _make_provider() -> None:
    from opentelemetry.sdk.trace import TracerProvider

    TracerProvider(shutdown_on_exit=False)


def drop_unusable(trial: Callable[[], None] = _make_provider) -> list[str]:
    """Removes from `os.environ` what makes `trial` raise, and returns a warning for each value.

    `trial` sets up the SDK and discards it. If no removal helps, nothing more is removed.
    """
    drop_empty()
    warnings = _drop_unknown_propagators()
    if not _problem(trial):
        return warnings
    suspects = {n: os.environ.pop(n) for n in _names() if not _NEVER_DROPPED.fullmatch(n)}
    if _problem(trial):
        os.environ.update(suspects)
        return warnings
    problems: dict[str, str] = {}
    # The second round is for a value that is valid only beside another, as a large batch size is
    # beside a large queue.
    for name in [*suspects, *suspects]:
        if name not in os.environ:
            os.environ[name] = suspects[name]
            problems[name] = _problem(trial)
            if problems[name]:
                del os.environ[name]
    return warnings + [f"{name} is ignored: {why}" for name, why in problems.items() if why]


def _names() -> list[str]:
    return sorted(name for name in os.environ if name.startswith("OTEL_"))


def _problem(trial: Callable[[], None]) -> str:
    # The SDK will log its own complaints once more when it is set up for real.
    logging.disable(logging.CRITICAL)
    try:
        trial()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    finally:
        logging.disable(logging.NOTSET)
    return ""


def _drop_unknown_propagators() -> list[str]:
    if "OTEL_PROPAGATORS" not in os.environ:
        return []
    from importlib.metadata import entry_points

    installed = entry_points(group="opentelemetry_propagator").names
    named = [name.strip().lower() for name in os.environ.pop("OTEL_PROPAGATORS").split(",")]
    if "none" in named:
        # Older versions of the SDK do not know "none". Baggage alone carries no parent span either.
        os.environ["OTEL_PROPAGATORS"] = "baggage"
        return []
    spelling = {name.lower(): name for name in installed}
    if usable := [spelling[name] for name in named if name in spelling]:
        os.environ["OTEL_PROPAGATORS"] = ",".join(usable)
    return [
        f'"{name}" in OTEL_PROPAGATORS is ignored: no propagator of that name is installed'
        for name in named
        if name and name not in spelling
    ]
