"""The flags that say where a host keeps files, and how many."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blockhost._errors import ConfigError
from blockhost.cli.parameters import DURATION, FILE, SIZE, combine, option

if TYPE_CHECKING:
    from blockhost.host.settings import FileSettings

file_options = combine(
    option("--scratch-dir", "Where files go.", type=FILE, metavar="DIR"),
    option("--file-ttl", "How long unused files are kept.", type=DURATION, default="1h"),
    option("--file-store", "Keep stored files in s3://BUCKET/PREFIX.", metavar="URL"),
    option(
        "--file-root",
        "Let inputs name files below this folder by file:// URLs. Repeatable.",
        multiple=True,
        metavar="DIR",
    ),
    option("--max-file-size", "The largest file.", type=SIZE, default="10GiB"),
    option("--max-file-storage", "The most bytes of stored files.", type=SIZE),
)


def take_file_settings(flags: dict[str, Any]) -> "FileSettings":
    """Removes the flags of `file_options` from `flags`, and returns what they ask for."""
    from blockhost.host.settings import FileSettings
    from blockhost.process.scratch import scratch_root

    chosen, url = flags.pop("scratch_dir"), flags.pop("file_store") or ""
    if url and not re.fullmatch(r"s3://[\w.-]+(/.*)?", url):
        from blockhost.model.urls import without_url_secrets

        raise ConfigError(
            f'--file-store "{without_url_secrets(url)}" names no bucket',
            "write it as s3://BUCKET/PREFIX; for a folder, use --scratch-dir",
        )
    scratch_dir = Path(chosen or scratch_root()).absolute()
    return FileSettings(
        scratch_dir=scratch_dir,
        # Unrelated hosts share the default scratch folder, and must not share files or a quota.
        lasting_folder=scratch_dir / "blockhost-files" if chosen else None,
        store_url=url,
        roots=_roots(flags.pop("file_root")),
        ttl=flags.pop("file_ttl"),
        max_size=flags.pop("max_file_size"),
        quota=flags.pop("max_file_storage"),
    )


def _roots(given: Sequence[str]) -> tuple[Path, ...]:
    for text in given:
        if not (text and Path(text).is_dir()):
            raise ConfigError(f'--file-root "{text}" is not a folder', "check the path")
    return tuple(Path(text).absolute() for text in given)
