"""What the run store needs of a database. All three kinds of store share the same SQL."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

# A statement with many rows costs far less than many statements, each of which would also give
# up the interpreter's lock and wait to get it back.
_ROWS_IN_STATEMENT = 100


class StoreUnavailable(Exception):
    """The store could not be used just now. A write may or may not have been committed."""


class StoreUnusable(StoreUnavailable):
    """The store cannot be used until an operator acts. The hint says how."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


class Connection(Protocol):
    """A blocking connection, for one thread. Its methods raise StoreUnavailable.

    In a statement, `?` stands for a parameter and `{now}` for the database's clock, in
    milliseconds since 1970. No host's own clock is ever compared with another's.
    """

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        """Runs a statement, and returns how many rows it changed."""

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]: ...

    def transaction(self) -> AbstractContextManager[None]: ...

    def used_bytes(self) -> int:
        """Returns the size of the data, or 0 if only the database's server knows it."""

    def adopt(self, host: int) -> None:
        """Marks this as the connection on which that host writes."""

    def disconnect(self, host: int) -> None:
        """Ends the connection of a silent host, which may hold locks."""

    def interrupt(self) -> None:
        """Makes a statement that hangs fail. Any thread may call this."""

    def close(self) -> None: ...


class Database(Protocol):
    name: str
    """Names the store in messages. It holds no password."""
    readers: int
    """How many connections to use beside the one that writes runs."""

    def connect(self) -> Connection:
        """Checks the store's format, and makes its tables if it is new. Raises StoreUnavailable."""

    def others_have_exited(self) -> bool:
        """Returns True, once, if every host that used the store before is known to be gone."""

    def close(self) -> None: ...


def in_rows(rows: Sequence[Sequence[object]]) -> Iterator[tuple[str, list[object]]]:
    """Yields the text for a VALUES clause, and its parameters, for a statement's worth of rows."""
    for start in range(0, len(rows), _ROWS_IN_STATEMENT):
        some = rows[start : start + _ROWS_IN_STATEMENT]
        row = f"({marks(some[0])})"
        yield ",".join([row] * len(some)), [value for each in some for value in each]


def marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))
