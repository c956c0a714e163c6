"""A configuration file that a release took is still read."""

import pytest

from blockhost._errors import ConfigError
from blockhost.cli.config.file import read
from blockhost.cli.config.table import Table
from tests.release.facts import CONFIG, SAMPLES


@pytest.mark.parametrize("file", [CONFIG, *sorted(SAMPLES.glob(f"*/{CONFIG.name}"))])
def test_a_file_with_every_key_is_read(file):
    assert read(file).callers["billing"].caller.manage_credentials


def test_the_file_for_the_next_recording_has_every_key(monkeypatch):
    known, used = set(), set()

    def note(table, keys):
        kind = "".join(table._keys[:1])
        known.update((kind, key) for key in keys)
        used.update((kind, key) for key in table.values)

    monkeypatch.setattr(Table, "allow_only", note)
    read(CONFIG)
    # A secret is named by `env` or `file` in the same way everywhere.
    assert known - used == {("stores", "env")}, f"add the new keys to {CONFIG}"


def test_a_key_that_is_no_longer_known_fails(monkeypatch):
    monkeypatch.setattr("blockhost.cli.config.callers._KEYS", ("token_file", "certificate"))
    with pytest.raises(ConfigError, match=r"unknown key callers\.billing\.blocks"):
        read(CONFIG)
