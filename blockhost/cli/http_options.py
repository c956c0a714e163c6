"""The flags of `serve` and `dev` for the HTTP port."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from blockhost._errors import ConfigError
from blockhost.cli.parameters import SIZE, combine, option
from blockhost.server.addresses import Address

if TYPE_CHECKING:
    from blockhost.server.http_settings import HttpSettings

http_options = combine(
    option("--http-listen", "Also serve blocks over HTTP here.", metavar="HOST:PORT"),
    option("--ui", "Serve the browser page on that port.", is_flag=True),
    option(
        "--cors-origin",
        "Let pages of this origin call that port, and without a token answer to its name. "
        "Repeatable.",
        multiple=True,
        metavar="ORIGIN",
    ),
    option(
        "--max-answer-size",
        "The most output in an HTTP answer that is no event stream.",
        type=SIZE,
        default="64MiB",
    ),
)


def take_http_settings(flags: dict[str, Any]) -> "HttpSettings | None":
    """Removes the flags of the HTTP port from `flags`, and returns what they say."""
    listen, ui, origins, max_answer_size = map(
        flags.pop, ("http_listen", "ui", "cors_origin", "max_answer_size")
    )
    if flags["private"]:  # It would serve anyone, since it knows no callers.
        return None
    if not listen:
        if ui or origins:
            flag = "--ui" if ui else "--cors-origin"
            raise ConfigError(f"{flag} needs an HTTP port", "add --http-listen 127.0.0.1:8050")
        return None
    from blockhost.server.http_settings import HttpSettings

    address = Address.parse(listen)
    if address.path:
        raise ConfigError("--http-listen takes a TCP address", "such as 127.0.0.1:8050")
    allowed = parse_origins(origins)
    source = click.get_current_context().get_parameter_source("http_listen")
    is_default = source is click.core.ParameterSource.DEFAULT_MAP
    return HttpSettings(address, is_default, allowed, ui, max_answer_size)


def parse_origins(texts: Sequence[str]) -> tuple[str, ...]:
    """Returns the values of `--cors-origin` as a browser would send them."""
    from blockhost.model.origins import parse_origin

    try:
        return tuple(map(parse_origin, texts))
    except ValueError as error:
        hint = "write each one out with its scheme and no path, such as https://app.example.com"
        raise ConfigError(f"--cors-origin: {error}", hint) from None
