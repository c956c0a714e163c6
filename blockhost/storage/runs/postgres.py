"""The run store in PostgreSQL, which replicas share."""

import contextlib
import os
import re
import socket
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from blockhost._errors import ConfigError
from blockhost._secret_files import read_secret_text
from blockhost.model.urls import without_url_secrets
from blockhost.storage.runs import schema
from blockhost.storage.runs.database import StoreUnavailable, StoreUnusable

_NOW = "(extract(epoch FROM statement_timestamp()) * 1000)::bigint"
_COLUMNS = (
    "SELECT relname::text, attname::text FROM pg_class c JOIN pg_attribute ON attrelid = c.oid "
    "WHERE relkind = 'r' AND starts_with(relname, 'blockhost_') AND pg_table_is_visible(c.oid)"
)
_SETTINGS = (
    "SET statement_timeout = '10s'; SET default_transaction_isolation = 'read committed'; "
    # Statistics from when a table was nearly empty must not lead to a scan of it.
    "SET enable_seqscan = off; SET jit = off; "
    # A key must survive a crash of the database, or its block could run again.
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)
_DEFAULTS = {"connect_timeout": "5", "application_name": "blockhost"}
# The first half of the key of each advisory lock. It spells "bhst".
_LOCKS = 0x62687374
# libpq gives no code for a failure to connect. With other wording, the host starts and logs it.
_WRONG_SETTINGS = re.compile("authentication failed|no password supplied|does not exist")


class PostgresConnection:
    def __init__(self, db: "psycopg.Connection[Any]") -> None:
        self._db = db
        self._host = 0
        self._closing = threading.Lock()

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        return self._run(sql, parameters, binary=False).rowcount

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        return self._run(sql, parameters, binary=True).fetchall()

    def _run(self, sql: str, parameters: Sequence[object], binary: bool) -> "psycopg.Cursor[Any]":
        text = sql.replace("{now}", _NOW).replace("?", "%s")
        try:
            return self._db.execute(text.encode(), parameters or None, binary=binary)
        except psycopg.errors.InsufficientPrivilege as error:
            hint = "let the host's role create tables in the schema, and use those that are there"
            raise StoreUnusable(_first_line(error), hint) from None
        except psycopg.Error as error:
            raise StoreUnavailable(_first_line(error)) from None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN")
        try:
            yield
        except StoreUnavailable:
            raise  # The connection is closed next.
        except BaseException:
            self.execute("ROLLBACK")
            raise
        self.execute("COMMIT")

    def used_bytes(self) -> int:
        return 0

    def adopt(self, host: int) -> None:
        if host != self._host:
            self.query(f"SELECT pg_advisory_lock_shared({_LOCKS}, {host})::text")
            self._host = host

    def disconnect(self, host: int) -> None:
        # A host that was paused in the middle of a statement is not idle, so no timeout ends it.
        with contextlib.suppress(StoreUnusable):  # It may belong to another role.
            self.query(
                "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' "
                f"AND classid = {_LOCKS} AND objid = {host} AND objsubid = 2 "
                "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            )

    def interrupt(self) -> None:
        with (
            self._closing,
            contextlib.suppress(OSError, psycopg.Error),
            socket.socket(fileno=os.dup(self._db.fileno())) as copy,
        ):
            copy.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._closing:
            self._db.close()

    def prepare(self, idle_ms: int) -> None:
        self.execute(f"SET idle_in_transaction_session_timeout = {idle_ms}; {_SETTINGS}")
        if not (columns := self.query(_COLUMNS)):
            with self.transaction():
                self.query(f"SELECT pg_advisory_xact_lock({_LOCKS}, 0)::text")
                if not self.query(_COLUMNS):
                    schema.create(self, "BIGINT PRIMARY KEY", "BYTEA")
            columns = self.query(_COLUMNS)
        schema.check(self, columns)


class PostgresDatabase:
    readers = 3

    def __init__(self, url: str, password_file: Path | None, lost_after: float) -> None:
        """Raises ConfigError."""
        self.name = without_url_secrets(url)
        self._password_file = password_file
        self._settings: dict[str, Any] = _DEFAULTS | _parse(url)
        self._password()
        # A host that is paused in a transaction has to lose its locks before those who wait for
        # them would seem lost too.
        self._idle_ms = int(1000 * min(5.0, max(1.0, lost_after / 3)))

    def connect(self) -> PostgresConnection:
        try:
            settings: dict[str, Any] = self._settings | self._password()
            db = PostgresConnection(
                psycopg.connect(autocommit=True, prepare_threshold=None, **settings)
            )
        except ConfigError as error:
            raise StoreUnusable(error.message, error.hint) from None
        except psycopg.Error as error:
            if _WRONG_SETTINGS.search(problem := _first_line(error)):
                raise StoreUnusable(problem, "check its user, password and database") from None
            raise StoreUnavailable(problem) from None
        try:
            db.prepare(self._idle_ms)
        except StoreUnavailable:
            db.close()
            raise
        return db

    def _password(self) -> dict[str, str]:
        """Reads the file for each connection, so that the password can be rotated."""
        file = self._password_file
        return {"password": read_secret_text(file, "password file")} if file else {}

    def others_have_exited(self) -> bool:
        return False

    def close(self) -> None:
        pass


def _parse(url: str) -> dict[str, Any]:
    """Returns the URL's settings. libpq's own errors would quote it, or parts of its password."""
    user, at, rest = url.partition("://")[2].partition("@")
    if not (at and ("/" in user or "@" in rest)):
        with contextlib.suppress(psycopg.Error, UnicodeError):
            settings = conninfo_to_dict(url)
            if re.fullmatch(r"[\d,]*", str(settings.get("port", ""))):
                return settings
    raise ConfigError(
        "--state is not a PostgreSQL URL that can be read",
        'write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any other "@", "/" or "%" '
        "percent-encoded, or put the password in --state-password-file",
    )


def _first_line(error: psycopg.Error) -> str:
    """The later lines may quote a row."""
    return " ".join(str(error).partition("\n")[0].split())
