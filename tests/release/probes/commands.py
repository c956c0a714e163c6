"""Prints, as JSON, each command with its flags and arguments.

This runs as a script against any version of blockhost, so it uses only `blockhost.cli.main`.
"""

import json

import click

from blockhost.cli.main import cli

# Any other type, such as a path or a choice, is given as text.
KINDS = {"integer", "float", "size", "duration"}
# Only blockhost itself passes this, to a host that it starts.
INTERNAL = "--private"


def describe_parameter(parameter, context):
    info = parameter.to_info_dict()
    kind = parameter.type.name.removesuffix(" range")
    default = info["default"]
    if kind in ("size", "duration") and default is not None:
        default = parameter.type.convert(default, parameter, context)  # "1m" is the same as "60s".
    variables = info["envvar"] or []
    fact = {
        "kind": "flag" if info.get("is_flag") else kind if kind in KINDS else "text",
        "required": info["required"],
        "repeatable": info["multiple"] or info["nargs"] == -1,
        "default": default,
        "choices": info["type"].get("choices"),
        "any case": info["type"].get("case_sensitive") is False,
        "min": info["type"].get("min"),
        "max": info["type"].get("max"),
        "variables": [variables] if isinstance(variables, str) else variables,
    }
    given = {
        key: value
        for key, value in fact.items()
        if value is not False and value not in (None, [], ())
    }
    return json.dumps(given, default=str)


def describe(command, name, parent=None):
    context = click.Context(command, parent, **command.context_settings)
    yield name, "{}"
    position = 0
    for parameter in command.get_params(context):
        if isinstance(parameter, click.Argument):
            position += 1
            spellings = [f"<argument {position}>"]
        else:
            spellings = sorted([*parameter.opts, *parameter.secondary_opts])
        if INTERNAL in spellings:
            continue
        if parent is None or "--help" not in spellings:  # Every command inherits --help.
            for spelling in spellings:
                yield f"{name} {spelling}", describe_parameter(parameter, context)
    if isinstance(command, click.Group):
        for child in sorted(command.list_commands(context)):
            yield from describe(command.get_command(context, child), f"{name} {child}", context)


if __name__ == "__main__":
    print(json.dumps(dict(describe(cli, "blockhost"))))
