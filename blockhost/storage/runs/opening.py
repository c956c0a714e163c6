"""Chooses the database that the operator's settings name."""

from blockhost._errors import ConfigError
from blockhost.model.keyed import StoreSettings
from blockhost.storage.runs.database import Database


def database_for(settings: StoreSettings) -> Database:
    """Returns the database without connecting to it. Raises ConfigError."""
    if not settings.postgres_url:
        from blockhost.storage.runs.sqlite import MemoryDatabase, SqliteDatabase

        return SqliteDatabase(settings.sqlite_path) if settings.sqlite_path else MemoryDatabase()
    try:
        from blockhost.storage.runs.postgres import PostgresDatabase
    except ImportError:
        raise ConfigError(
            "a run store in PostgreSQL needs the package psycopg",
            "install it with: pip install 'blockhost[postgres]'",
        ) from None
    return PostgresDatabase(settings.postgres_url, settings.password_file, settings.lost_after)
