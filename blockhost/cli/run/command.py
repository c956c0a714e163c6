"""`blockhost run`."""

import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blockhost._errors import ConfigError
from blockhost._secret_files import decode_text
from blockhost.cli.location import BlockLocation, location_options
from blockhost.cli.parameters import DURATION, TEXT, is_flag, json_option
from blockhost.cli.pasted import likely_mistake, unwrapped
from blockhost.cli.run.inline import take_inline_credentials
from blockhost.cli.run.printing import outliving, output_file_options, print_run, use_utf8
from blockhost.cli.vault.options import vault_arguments, vault_options

if TYPE_CHECKING:
    from blockhost.cli.run.files import RunFiles
    from blockhost.client import Client, Log, RunError, RunOptions

_HINTS = {
    "INVALID_INPUT": "`blockhost show {block}{location}` lists its inputs and credentials",
    "APPROVAL_REQUIRED": "add --approve",
    "BLOCK_EXCEPTION": "the traceback is in the host's log; with no server, add --verbose",
    "BLOCK_DISABLED": "if it wants an OAuth client, the host can enable it with --enable-provider",
}
# These flags configure the private host, so they have no effect together with --connect.
_PRIVATE_HOST_FLAGS = {
    "vault_path": "--vault",
    "key_file": "--key-file",
    "passphrase_file": "--passphrase-file",
    "pass_env": "--pass-env",
    "allow_host": "--allow-host",
    "enable_provider": "--enable-provider",
}


@click.command()
@click.argument("block", type=TEXT)
@click.argument("input_json", metavar="[JSON]", required=False)
@click.option(
    "--credential",
    "credentials",
    multiple=True,
    metavar="FIELD=ID",
    help="Give a field the credential with this id, as in credentials=my-key.",
)
@click.option(
    "--inline-credential",
    "inline_credentials",
    multiple=True,
    metavar="FIELD=SOURCE",
    help="Send a credential with the run: a JSON object in @FILE, or in the variable env:NAME.",
)
@click.option("--context", multiple=True, metavar="NAME=VALUE", help="An id, such as user_id=u1.")
@click.option("--key", type=TEXT, help="Run at most once for this key; a repeat attaches.")
@click.option("--timeout", type=DURATION, help="End the run after this long.")
@click.option("--approve", "--approved", is_flag=True, help="Let a sensitive action go ahead.")
@click.option("--validate-only", is_flag=True, help="Check the input, and do not run.")
@click.option(
    "--batch", metavar="FILE", help="Run once for each JSON line or array item of FILE, or of -."
)
@click.option(
    "--concurrency",
    type=click.IntRange(0, 2**31 - 1),
    default=0,
    metavar="N",
    help="Items of a batch at once; 0 lets the host choose.",
)
@output_file_options
@click.option("-v", "--verbose", is_flag=True, help="Show debug lines and tracebacks.")
@json_option
@vault_options
@location_options
def run(
    location: BlockLocation, block: str, input_json: str | None, batch: str | None, **flags: Any
) -> None:
    """Run a block, and print its outputs as they come.

    BLOCK is a name or an id. JSON is the input: an object, @FILE, or - for standard input.
    With --batch, the output is one JSON line for each input, in the same order.
    For an input that is a file, give the path of a local file. Output files are saved.

    Without --connect, the block runs in a private host that serves --blocks.
    """
    if batch and input_json:
        raise ConfigError("both JSON and --batch were given", "put the inputs in the file")
    if location.connection.connect:
        _refuse_private_host_flags()
    elif flags["no_save"]:
        raise ConfigError("--no-save needs --connect", "a private host's files end with it")
    elif flags["key"]:
        raise ConfigError("--key needs --connect", "a private host forgets its keys as it ends")
    if flags["key"] == "":
        raise ConfigError("--key is empty", "give a key, or leave the flag out")
    use_utf8()
    options = _options(flags, logs=not flags["verbose"] or bool(location.connection.connect))
    folder = None if flags["no_save"] else flags["output_dir"]
    from blockhost.cli.run.files import RunFiles

    if batch:
        from blockhost.cli.run.batch import open_lines, run_batch

        with open_lines(batch) as lines, location.client(_serve_args(flags, batch=True)) as client:
            files = RunFiles(client, block, folder, show_bars=False)
            run_batch(client, block, lines, flags["concurrency"], options, files)
    else:
        text = unwrapped(_input_text(input_json))
        with location.client(_serve_args(flags, batch=False)) as client:
            files = RunFiles(client, block, folder, show_bars=True)
            with outliving(flags["key"], location.connection.connect):
                _run_once(location, client, block, text, options, flags["as_json"], files)


def _refuse_private_host_flags() -> None:
    for parameter, flag in _PRIVATE_HOST_FLAGS.items():
        if is_flag(parameter):
            raise ConfigError(f"{flag} does nothing with --connect", "give it to `blockhost serve`")


def _run_once(
    location: BlockLocation,
    client: "Client",
    block: str,
    text: str,
    options: "RunOptions",
    as_json: bool,
    files: "RunFiles",
) -> None:
    def hint_for(error: "RunError") -> str:
        advice = _advice_on(text) if error.code == "INVALID_INPUT" else ""
        return advice or _HINTS.get(error.code, "").format(
            block=block, location=location.as_flags()
        )

    stream = None
    try:
        stream = client.stream(block, files.send(text), **options)
        print_run(stream, files, as_json, hint_for)
    finally:
        # A run with a key goes on without this command, and may not have read its files yet.
        if stream is None or stream.usage is not None or not options.get("idempotency_key"):
            files.delete_sent()
    if options.get("validate_only") and not as_json:
        click.echo("The input is valid.")


def _advice_on(text: str) -> str:
    if text.lstrip().startswith("["):
        return "give one object, or use --batch to run once for each item of an array"
    return likely_mistake(text)


def _options(flags: dict[str, Any], logs: bool) -> "RunOptions":
    def show_log(log: "Log") -> None:
        label = logging.getLevelName(log.level).lower()
        click.secho(f"{label}: {log.message}", dim=True, err=True)

    return {
        "credentials": _pairs("--credential", flags["credentials"], "credentials=my-key"),
        "inline_credentials": take_inline_credentials(flags["inline_credentials"]),
        "context": _context(flags["context"]),
        "idempotency_key": flags["key"],
        "timeout": flags["timeout"],
        "approved": flags["approve"],
        "validate_only": flags["validate_only"],
        "on_log": show_log if logs else None,
        "log_level": logging.DEBUG if flags["verbose"] else logging.INFO,
    }


def _pairs(flag: str, given: Sequence[str], example: str) -> dict[str, str]:
    pairs = [text.partition("=") for text in given]
    if not all(name and value and (name + value).isprintable() for name, _, value in pairs):
        raise ConfigError(f"{flag} takes a name and a value", f"write {flag} {example}")
    return {name: value for name, _, value in pairs}


def _context(given: Sequence[str]) -> dict[str, Any]:
    from blockhost.v1.blockhost_pb2 import RunContext

    context: dict[str, Any] = _pairs("--context", given, "user_id=u1")
    try:
        if "graph_version" in context:
            context["graph_version"] = int(context["graph_version"])
        RunContext(**context)
    except ValueError as error:
        names = ", ".join(field.name for field in RunContext.DESCRIPTOR.fields)
        raise ConfigError(f"--context: {error}", f"the names are {names}") from None
    return context


def _input_text(given: str | None) -> str:
    if not given or not (given == "-" or given.startswith("@")):
        if given and not given.lstrip().startswith("{") and os.path.isfile(given):
            raise ConfigError(f"the input must be JSON, and {given} is a file", f"write @{given}")
        return given or ""
    if given == "-" and sys.stdin is None:
        raise ConfigError("standard input is closed", "pipe the JSON in, or give @FILE")
    try:
        return decode_text(
            sys.stdin.buffer.read() if given == "-" else Path(given[1:]).read_bytes()
        )
    except OSError as error:
        raise ConfigError(f"cannot read {given[1:]}: {error.strerror}", "check the path") from None
    except UnicodeError:
        raise ConfigError("the input is not text", "save it as UTF-8") from None


def _serve_args(flags: dict[str, Any], batch: bool) -> list[str]:
    return [
        *vault_arguments(flags),
        *([] if batch else ["--workers=1"]),
        "--drain-seconds=0",
        "--no-eager",
        "--log-format=text",
        f"--log-level={'debug' if flags['verbose'] else 'error'}",
    ]
