"""Reads the credentials of `blockhost run --inline-credential`."""

import os
from collections.abc import Sequence
from typing import Any

from blockhost._errors import ConfigError, UserError
from blockhost._secret_files import read_secret_text
from blockhost.cli.pasted import unwrapped
from blockhost.model.secret_sources import SecretSource
from blockhost.secrets.fields import parse_object
from blockhost.secrets.sources import is_variable_name, read_source

_HINT = "write credentials=@FILE or credentials=env:NAME, and keep the JSON object there"


def take_inline_credentials(arguments: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Returns the credentials by field, and unsets their variables so that no block gets them."""
    sources = dict(map(_parse, arguments))
    credentials = {name: _read(name, source) for name, source in sources.items()}
    for variable in {source.env for source in sources.values() if source.env}:
        del os.environ[variable]
    return credentials


def _parse(argument: str) -> tuple[str, SecretSource]:
    name, _, place = argument.partition("=")
    if name.isidentifier() and place.startswith("@") and place != "@":
        return name, SecretSource(file=os.path.expanduser(place[1:]))
    if name.isidentifier() and place.startswith("env:") and is_variable_name(place[4:]):
        return name, SecretSource(env=place[4:])
    # The argument is not quoted, because it may be the secret itself.
    raise ConfigError("--inline-credential takes a field and a file or a variable", _HINT)


def _read(name: str, source: SecretSource) -> dict[str, Any]:
    # The file is read once, so a pipe will do, as in credentials=@/dev/stdin.
    text = read_secret_text(source.file, "the file") if source.file else read_source(source)
    try:
        return parse_object(unwrapped(text), f'the inline credential for "{name}"')
    except UserError as error:
        example = '{"provider": "github", "type": "api_key", "api_key": "..."}'
        raise ConfigError(error.message, f"give an object such as {example}") from None
