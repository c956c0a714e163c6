"""`blockhost serve`."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from blockhost._errors import ConfigError
from blockhost.cli.file_options import file_options, take_file_settings
from blockhost.cli.http_options import http_options, take_http_settings
from blockhost.cli.parameters import (
    DURATION,
    FILE,
    SIZE,
    block_environment,
    block_options,
    combine,
    option,
    read_config,
)
from blockhost.cli.store_options import store_options, take_store_settings
from blockhost.cli.vault.options import open_live_vault, vault_options
from blockhost.model.config_file import ConfigFile
from blockhost.server.addresses import DEFAULT_ADDRESS, Address

_COUNT = {"type": click.IntRange(min=1), "metavar": "N"}
_FILE = {"type": FILE, "metavar": "FILE"}
# Each worker that is never needed still costs memory; the pool grows when blocks stall it.
_MAX_DEFAULT_WORKERS = 8
# Beyond this, protobuf cannot carry a message.
_MAX_REQUEST_SIZE = 2**31 - 2**23
_REQUEST_MEMORY = 2**30
# The numbers are those of `logging`, whose import would delay the start of the zygote.
_LOG_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40}

_listening = combine(
    option(
        "--listen",
        "HOST:PORT or unix:PATH. Port 0 picks a free one. Repeatable.",
        multiple=True,
        default=[DEFAULT_ADDRESS],
        metavar="ADDR",
    ),
    option("--socket-mode", "The mode of unix sockets.", default="0660", metavar="MODE"),
    option("--max-connection-age", "Make clients reconnect after so long.", type=DURATION),
    option("--admin-listen", "Serve /healthz, /readyz and /metrics here.", metavar="HOST:PORT"),
    option("--token-file", "Callers must send one of this file's lines as a token.", **_FILE),
    option("--tls-cert", "Serve TCP with TLS: the certificate chain.", **_FILE),
    option("--tls-key", "Its private key.", **_FILE),
    option("--tls-client-ca", "Callers need a certificate from this authority.", **_FILE),
    option("--allow-unauthenticated", "Let anyone call, even beyond loopback.", is_flag=True),
    # For the host that a command such as `run` starts for itself. It ignores `[callers]`.
    click.option("--private", is_flag=True, hidden=True),
)
_workers = combine(
    option("--workers", "Workers kept running.  [default: the CPUs, up to 8]", **_COUNT),
    option("--max-workers", "The most that the pool grows to.  [default: 16 or more]", **_COUNT),
    option(
        "--worker-idle", "Extra workers end after idling so long.", type=DURATION, default="30s"
    ),
    option("--worker-memory", "The memory limit of each worker.", type=SIZE),
    option(
        "--isolation",
        "Whether runs share workers.",
        type=click.Choice(["shared", "exclusive"]),
        default="shared",
    ),
    option("--exclusive", "This block never shares a worker.", multiple=True, metavar="BLOCK"),
    option(
        "--preload", "Import this module once, for all workers.", multiple=True, metavar="MODULE"
    ),
    option("--kill-grace", "How long a cancelled block has to stop.", type=DURATION, default="2s"),
)
_limits = combine(
    option("--max-runs", "The most runs at once.", default=1024, **_COUNT),
    option("--max-request-size", "The largest request.", type=SIZE, default="64MiB"),
    option(
        "--max-request-memory",
        "The most bytes of requests held at once.  [default: 1GiB, or what other limits need]",
        type=SIZE,
    ),
    option("--max-output-size", "The largest output value.", type=SIZE, default="256MiB"),
    option("--no-require-approval", "Run sensitive actions without approval.", is_flag=True),
    option("--token-rates", "Credits per million tokens, by model, as JSON.", **_FILE),
)
_lifecycle = combine(
    option(
        "--drain-seconds", "How long runs may go on after SIGTERM.", type=DURATION, default="20"
    ),
    option("--exit-with-stdin", "Drain and exit when standard input closes.", is_flag=True),
    option("--reload", "Pick up edited blocks.", is_flag=True),
    option("--no-eager", "Make eager resources only at their block's first run.", is_flag=True),
    option("--strict", "Refuse to start if anything fails to load.", is_flag=True),
    option(
        "--log-level",
        "The least level to log.",
        type=click.Choice(list(_LOG_LEVELS), case_sensitive=False),
        default="info",
    ),
    option(
        "--log-format",
        "With auto, text on a terminal and otherwise JSON lines.",
        type=click.Choice(["auto", "json", "text"]),
        default="auto",
    ),
)


@click.command()
@click.argument(
    "paths", nargs=-1, metavar="[PATH]...", envvar="BLOCKHOST_BLOCKS", type=click.Path()
)
@_listening
@http_options
@vault_options
@_workers
@block_options
@_limits
@file_options
@store_options
@_lifecycle
def serve(**flags: Any) -> None:
    """Serve blocks over gRPC, and if asked over HTTP.

    PATH names a folder or one .py file, and defaults to the starter blocks. When the host is
    ready it prints one line of JSON. Each flag has a variable: --key-file is BLOCKHOST_KEY_FILE.
    """
    from blockhost.process.environment import secrets_in
    from blockhost.server import startup
    from blockhost.server.config import Config

    take = flags.pop
    open_vault = functools.partial(
        open_live_vault, take("vault_path"), take("key_file"), take("passphrase_file")
    )
    for_blocks = take("pass_env"), take("allow_host"), take("enable_provider")
    preload, log_format = take("preload"), take("log_format")
    settings = _resolved(flags)
    environment = block_environment(*for_blocks, settings["file"])
    config = Config(**settings, secrets_in_variables=secrets_in(environment))
    environment["BLOCKHOST_SCRATCH_DIR"] = str(config.files.scratch_dir)
    startup.serve(config, environment, preload, open_vault, log_format)


def _resolved(flags: dict[str, Any]) -> dict[str, Any]:
    from blockhost.process.cpus import usable_cpus
    from blockhost.server.config import read_token_rates

    if flags["max_request_size"] > _MAX_REQUEST_SIZE:
        raise ConfigError("--max-request-size is more than protobuf can carry", "use 2GB or less")
    ceiling = flags["max_workers"] or _MAX_DEFAULT_WORKERS
    workers = flags["workers"] or min(usable_cpus(), _MAX_DEFAULT_WORKERS, ceiling)
    admin = flags["admin_listen"]
    renamed = {
        "files": take_file_settings(flags),
        "store": take_store_settings(flags),
        "http": take_http_settings(flags),
        "file": _config_file(flags.pop("config"), flags.pop("private"), flags["listen"]),
        "require_approval": not flags.pop("no_require_approval"),
        "eager": not flags.pop("no_eager"),
        "worker_idle_seconds": flags.pop("worker_idle"),
    }
    return {
        **flags,
        **renamed,
        "listen": tuple(map(Address.parse, flags["listen"])),
        "admin_listen": Address.parse(admin) if admin else None,
        "socket_mode": _mode(flags["socket_mode"]),
        "workers": workers,
        "max_workers": flags["max_workers"] or max(16, 4 * workers),
        "max_request_memory": flags["max_request_memory"] or _default_request_memory(flags),
        "token_rates": read_token_rates(flags["token_rates"]),
        "log_level": _LOG_LEVELS[flags["log_level"].lower()],
    }


def _config_file(path: Path | None, is_private: bool, listen: Sequence[str]) -> ConfigFile:
    file = read_config(path)
    if not is_private:
        return file
    if not all(Address.parse(address).path for address in listen):
        raise ConfigError("a private host listens only on unix sockets", "leave out --private")
    return replace(file, callers={})


def _default_request_memory(flags: dict[str, Any]) -> int:
    """Returns room for at least four of the largest requests, but no more than the slots need."""
    largest: int = flags["max_request_size"]
    most_needed: int = (flags["max_runs"] + 2) * largest
    return min(max(_REQUEST_MEMORY, 4 * largest), most_needed)


def _mode(text: str) -> int:
    digits = text.removeprefix("0o")
    if not digits or digits.strip("01234567") or int(digits, 8) > 0o777:
        raise ConfigError(f'--socket-mode "{text}" is not a file mode', "write it as 0660 or 0666")
    return int(digits, 8)
