"""Where a command finds blocks: in files, with no server, or on a running host."""

import contextlib
import dataclasses
import functools
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from blockhost._errors import ConfigError, UserError
from blockhost.cli.parameters import (
    FILE,
    announce,
    block_environment,
    block_options,
    combine,
    is_flag,
    option,
    read_config,
)

if TYPE_CHECKING:
    from blockhost.client import CallError, Catalog, Client, Host
    from blockhost.host.registry import Registry
    from blockhost.v1 import blockhost_pb2 as pb

AnyClient = TypeVar("AnyClient")

ANSWER_SECONDS = 60
# These variables configure a deployed host, and must not reach the private one that `run` starts.
_SERVING_ONLY = ("ADMIN_LISTEN", "TOKEN_FILE", "TLS_CERT", "TLS_KEY", "TLS_CLIENT_CA", "RELOAD")

connection_options = combine(
    option("--connect", "A running host: HOST:PORT or unix:PATH.", metavar="ADDR"),
    option("--token-file", "Its token; or set BLOCKHOST_TOKEN.", type=FILE, metavar="FILE"),
    option("--tls", "Use TLS, trusting the public authorities.", is_flag=True),
    option("--tls-ca", "Use TLS, trusting this authority.", type=FILE, metavar="FILE"),
    option("--tls-cert", "A client certificate, for mutual TLS.", type=FILE, metavar="FILE"),
    option("--tls-key", "Its private key.", type=FILE, metavar="FILE"),
    option("--tls-server-name", "The name in the host's certificate.", metavar="NAME"),
)


@dataclasses.dataclass(frozen=True)
class Connection:
    connect: str | None
    token_file: Path | None
    tls: bool
    tls_ca: Path | None
    tls_cert: Path | None
    tls_key: Path | None
    tls_server_name: str | None

    @contextlib.contextmanager
    def open(self, if_not_found: str = "") -> "Iterator[Client]":
        """Yields a client, and explains its errors. By default NOT_FOUND is about a block."""
        from blockhost.client import Client

        with self.explained(if_not_found), self.client(Client) as client:
            yield client

    def client(self, kind: Callable[..., AnyClient]) -> AnyClient:
        """Returns a `Client` or an `AsyncClient` of the host."""
        from blockhost._secret_files import read_secret_lines
        from blockhost.client import TLS
        from blockhost.server.addresses import Address

        scheme, rest = _split_dns_scheme(self.connect or "")
        address = Address.parse(rest)
        token = os.environ.get("BLOCKHOST_TOKEN")
        if self.token_file:
            token = read_secret_lines(self.token_file, "token file")[0]
        settings = (self.tls_ca, self.tls_cert, self.tls_key, self.tls_server_name)
        try:
            tls = TLS(*settings) if (self.tls or any(settings)) and not address.path else None
            return kind(scheme + address.target, token=token, tls=tls)
        except (OSError, ValueError) as error:
            raise ConfigError(str(error), "check the token and the --tls options") from None

    def explained(self, if_not_found: str = "") -> contextlib.AbstractContextManager[None]:
        """Turns the errors of calls to the host into errors for the user."""
        from blockhost.server.addresses import Address

        scheme, rest = _split_dns_scheme(self.connect or "")
        shown = f"{scheme}{Address.parse(rest)}"
        return _explained(shown, if_not_found or _listing_hint(f" --connect {shown}"))


def _split_dns_scheme(text: str) -> tuple[str, str]:
    """Takes `dns:///` or `dns://SERVER/` from the front of an address."""
    scheme = match[0] if (match := re.match(r"dns://[^/]*/", text)) else ""
    return scheme, text.removeprefix(scheme)


def running_host_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options of a Connection, and passes it as the parameter `connection`."""

    @functools.wraps(command)
    def collect(**flags: Any) -> Any:
        connection = Connection(**_take(Connection, flags))
        if not connection.connect:
            hint = "give --connect HOST:PORT, or set BLOCKHOST_CONNECT"
            raise ConfigError("this command needs a running host", hint)
        return command(connection=connection, **flags)

    return connection_options(collect)


@dataclasses.dataclass(frozen=True)
class BlockLocation:
    connection: Connection
    blocks: Sequence[str]
    pass_env: Sequence[str]
    allow_host: Sequence[str]
    enable_provider: Sequence[str]
    import_timeout: float
    config: Path | None
    env_dir: Path | None

    def with_paths(self, paths: Sequence[str]) -> "BlockLocation":
        """Returns a copy that uses the command's PATH arguments, which win over variables."""
        if not paths:
            return self
        if is_flag("connect"):
            raise ConfigError("both a PATH and --connect were given", "choose one")
        return dataclasses.replace(
            self,
            blocks=[*paths, *(self.blocks if is_flag("blocks") else ())],
            connection=dataclasses.replace(self.connection, connect=None),
        )

    def catalog(self, category: str = "", query: str = "") -> "Catalog":
        from blockhost.client import Catalog

        if self.connection.connect:
            with self.connection.open() as client:
                return client.list_blocks(category=category, query=query, deadline=ANSWER_SECONDS)
        registry = self._discover()
        from blockhost.server.grpc.listings import block_message, failure_messages

        blocks = [block_message(block) for block in registry.search(category, query)]
        return Catalog(blocks, failure_messages(registry.catalog.failures))

    def block(self, key: str) -> "pb.Block":
        from blockhost.model.run import Refusal
        from blockhost.server.grpc.listings import block_message

        if self.connection.connect:
            with self.connection.open() as client:
                return client.get_block(key, deadline=ANSWER_SECONDS)
        block = self._discover().find(key)
        if isinstance(block, Refusal):
            raise UserError(block.message, _listing_hint(self.as_flags()))
        return block_message(block)

    @contextlib.contextmanager
    def client(self, serve_args: Sequence[str]) -> "Iterator[Client]":
        """Yields a client of the running host, or of a private one that ends with the context."""
        if self.connection.connect:
            with self.connection.open() as client:
                yield client
            return
        from blockhost.client import Client

        with (
            self.private_host(serve_args) as host,
            _explained(host.address, _listing_hint(self.as_flags())),
            Client(host.address) as client,
        ):
            yield client

    @contextlib.contextmanager
    def private_host(self, serve_args: Sequence[str]) -> "Iterator[Host]":
        """Starts a host that ends with the context."""
        from blockhost.client import StartError, start_host

        self._build_environments()
        # The host can use the vault and asks for no token, so its socket goes in a private folder.
        with _private_folder() as folder:
            listen = f"--listen=unix:{folder}/socket"
            args = ["--private", listen, *serve_args, *self._serve_args()]
            try:
                host = start_host(*args, env={f"BLOCKHOST_{name}": "" for name in _SERVING_ONLY})
            except StartError:
                raise SystemExit(ConfigError.exit_status) from None  # The host has printed why.
            with host:
                yield host

    def as_flags(self) -> str:
        """Returns the flags that a command suggested in a hint needs, to find the same blocks."""
        if self.connection.connect:
            return f" --connect {shlex.quote(self.connection.connect)}"
        flags = [("--blocks", path) for path in self.blocks]
        flags += [("--config", str(self.config))] if self.config else []
        flags += [("--env-dir", str(self.env_dir))] if self.env_dir else []
        return "".join(f" {flag} {shlex.quote(value)}" for flag, value in flags)

    def _serve_args(self) -> list[str]:
        repeated = {
            "--pass-env": self.pass_env,
            "--allow-host": self.allow_host,
            "--enable-provider": self.enable_provider,
            "--config": [str(self.config)] if self.config else [],
            "--env-dir": [str(self.env_dir)] if self.env_dir else [],
        }
        flags = [f"{flag}={value}" for flag, values in repeated.items() for value in values]
        return [*flags, f"--import-timeout={self.import_timeout:f}", "--", *self.blocks]

    def _discover(self) -> "Registry":
        from blockhost.environments.loader import open_loader
        from blockhost.environments.settings import LoadSettings

        file = read_config(self.config)
        variables = block_environment(self.pass_env, self.allow_host, self.enable_provider, file)
        settings = LoadSettings(
            self.blocks, file.environments, self.env_dir, variables, self.import_timeout
        )
        with contextlib.closing(open_loader(settings, announce)) as loader:
            from blockhost.host.catalog_limits import with_limits
            from blockhost.host.registry import Registry

            return Registry(with_limits(loader.discover().result(), file.limits))

    def _build_environments(self) -> None:
        """Builds them here, where the user sees it and no host's start can time out meanwhile."""
        for spec in read_config(self.config).environments.values():
            from blockhost.environments.building import Builder

            with contextlib.suppress(UserError):  # The host reports it, as a load failure.
                Builder(self.env_dir, announce).interpreter_for(spec)


def location_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options of a BlockLocation, and passes it as the parameter `location`."""

    @functools.wraps(command)
    def collect(**flags: Any) -> Any:
        for local in filter(is_flag, ("blocks", "config")):
            if is_flag("connect"):
                raise ConfigError(f"both --{local} and --connect were given", "choose one")
            flags["connect"] = None
        flags["connection"] = Connection(**_take(Connection, flags))
        location = BlockLocation(**_take(BlockLocation, flags))
        return command(location=location, **flags)

    blocks = click.option(
        "--blocks",
        multiple=True,
        envvar="BLOCKHOST_BLOCKS",
        type=click.Path(),
        metavar="PATH",
        help="A folder or .py file of blocks.  [default: the starter blocks]",
    )
    return combine(blocks, connection_options, block_options)(collect)


def _take(kind: Any, flags: dict[str, Any]) -> dict[str, Any]:
    return {field.name: flags.pop(field.name) for field in dataclasses.fields(kind)}


def _private_folder() -> "tempfile.TemporaryDirectory[str]":
    try:
        return tempfile.TemporaryDirectory(prefix="blockhost-")
    except OSError as error:
        raise ConfigError(
            f"cannot make a temporary folder: {error}", "set TMPDIR, or use --connect"
        ) from None


def _listing_hint(flags: str) -> str:
    if not flags:
        return "`blockhost list` shows the starter blocks; for your own, add --blocks or --connect"
    return f"`blockhost list{flags}` shows the blocks"


@contextlib.contextmanager
def _explained(address: str, if_not_found: str) -> Iterator[None]:
    from blockhost.client import CallError, IncompleteError

    try:
        yield
    except CallError as error:
        raise _user_error(error, address, if_not_found) from None
    except IncompleteError as error:
        raise UserError(str(error), "see the host's log") from None


def _user_error(error: "CallError", address: str, if_not_found: str) -> UserError:
    if error.status.name == "UNAVAILABLE" and not error.refused:
        return UserError(
            f"no answer from {address}: {error.message}",
            "check that a host is listening there, and that the --tls options match its own",
        )
    hints = {
        "NOT_FOUND": if_not_found,
        "ALREADY_EXISTS": "use a new --key, or follow the earlier run with `blockhost runs attach`",
        "PERMISSION_DENIED": "a caller's rights are in the host's configuration file",
        "UNIMPLEMENTED": "the host is older than this command",
        "UNAUTHENTICATED": "give --token-file, or set BLOCKHOST_TOKEN",
    }
    return UserError(error.message or error.status.name, hints.get(error.status.name, ""))
