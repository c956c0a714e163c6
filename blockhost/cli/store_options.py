"""The flags that say where a host keeps keyed runs and block state, and how much."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from blockhost._errors import ConfigError
from blockhost.cli.parameters import DURATION, FILE, SIZE, combine, option

if TYPE_CHECKING:
    from blockhost.model.keyed import StoreSettings

store_options = combine(
    option(
        "--state",
        "Keep keyed runs and block state in sqlite:PATH or postgresql://...  [default: in memory]",
        metavar="URL",
    ),
    option("--state-password-file", "Holds PostgreSQL's password.", type=FILE, metavar="FILE"),
    option("--keep-runs", "How long an ended keyed run is kept.", type=DURATION, default="24h"),
    option("--max-kept-output", "The most output of one keyed run.", type=SIZE, default="64MiB"),
    option("--max-user-state", "The most block state of one user.", type=SIZE, default="16MiB"),
    option(
        "--max-state-memory", "The size of the store without --state.", type=SIZE, default="256MiB"
    ),
    option(
        "--host-lost-after",
        "Other hosts end this one's keyed runs when it has been silent so long.",
        type=DURATION,
        default="15s",
    ),
)


def take_store_settings(flags: dict[str, Any]) -> "StoreSettings":
    """Removes the flags of `store_options` from `flags`, and returns what they ask for."""
    from blockhost.model.keyed import StoreSettings

    url, password_file = (flags.pop("state") or "").strip(), flags.pop("state_password_file")
    is_postgres = url.startswith(("postgresql://", "postgres://"))
    if password_file and not is_postgres:
        raise ConfigError("--state-password-file is for PostgreSQL", "add --state postgresql://...")
    for name in ("keep_runs", "host_lost_after"):
        if flags[name] < 0.5:
            raise ConfigError(f"--{name.replace('_', '-')} is too short", "use 500ms or more")
    return StoreSettings(
        sqlite_path=_sqlite_path(url) if url and not is_postgres else None,
        postgres_url=url if is_postgres else "",
        password_file=password_file,
        keep_runs=flags.pop("keep_runs"),
        max_kept_output=flags.pop("max_kept_output"),
        max_memory=flags.pop("max_state_memory"),
        max_user_state=flags.pop("max_user_state"),
        lost_after=flags.pop("host_lost_after"),
    )


def _sqlite_path(url: str) -> Path:
    scheme, _, path = url.partition(":")
    if scheme != "sqlite" or path in ("", "//", ":memory:"):
        # The text is not quoted, because it may hold a password in a form that is unknown here.
        raise ConfigError(
            "--state names no store",
            "write sqlite:PATH or postgresql://USER@HOST/DATABASE, or leave it out to use memory",
        )
    return Path(path.removeprefix("//")).expanduser().absolute()
