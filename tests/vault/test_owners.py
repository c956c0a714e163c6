"""Owners in the vault file and its commands."""

import json
from pathlib import Path

import pytest

from blockhost.secrets.vault.contents import unseal
from blockhost.secrets.vault.errors import DamagedVault
from blockhost.secrets.vault.keys import Key
from tests.vault import page_reader
from tests.vault.kit import cli
from tests.vault.test_format import with_checksum

SAMPLE = Path(__file__).parent / "v2"
DATA = (SAMPLE / "sample.vault").read_bytes()
KEY_TEXT = (SAMPLE / "key.txt").read_text().strip()


def first_line(vault):
    return vault.path.read_text().partition("\n")[0]


def test_the_version_2_sample_opens_with_both_readers():
    flags = ["--vault", SAMPLE / "sample.vault", "--key-file", SAMPLE / "key.txt"]

    listed = cli("list", "--json", *flags).json()["credentials"]

    assert {each["id"]: each["owner"] for each in listed} == {
        "shared": None,
        "calendar-ada": "ada-ü",
    }
    assert cli("verify", "--json", *flags).json()["version"] == 2
    records = json.loads((SAMPLE / "records.json").read_bytes())
    assert page_reader.read(DATA, key=KEY_TEXT)[0] == records


def test_a_vault_with_owners_cannot_be_passed_off_as_version_1():
    forged = with_checksum(DATA.replace(b"blockhost-vault 2", b"blockhost-vault 1"))

    with pytest.raises(DamagedVault, match="authentication"):
        unseal(forged, [Key.from_text(KEY_TEXT, "the key")], "v")


def test_version_2_is_written_only_while_a_credential_has_an_owner(vault, issuer):
    vault.set("timed", issuer.credential(access_token_lifetime=900), "oauth2")
    assert first_line(vault) == "blockhost-vault 1"

    vault.set("a", "one", "api_key", "--owner", "ada")
    assert vault.cli("rotate").status == 0
    assert first_line(vault) == "blockhost-vault 2"

    assert vault.cli("remove", "a").status == 0
    assert first_line(vault) == "blockhost-vault 1"


def test_a_new_secret_keeps_the_owner_until_it_is_changed_or_dropped(vault):
    for flags, owner in (
        (["--owner", "ada"], "ada"),
        ([], "ada"),
        (["--owner", "bob"], "bob"),
        (["--no-owner"], None),
    ):
        vault.set("a", "secret", "api_key", *flags)
        assert vault.entries()["a"].owner == owner
        assert ("Owner" in vault.cli("list").text) is (owner is not None)


@pytest.mark.parametrize("flags", [["--owner", ""], ["--owner", "ada", "--no-owner"]])
def test_an_unclear_owner_stores_nothing(vault, flags):
    assert vault.try_set("a", "secret", "api_key", *flags).status != 0
    assert vault.entries() == {}
