"""The file format: old files stay readable, and no altered file is ever accepted."""

import base64
import hashlib
import json
import os
import re
import unicodedata
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost.model.credentials import Entry
from blockhost.secrets.vault import envelope
from blockhost.secrets.vault.contents import Contents, unseal
from blockhost.secrets.vault.errors import DamagedVault, NewerVault, VaultError, WrongKey
from blockhost.secrets.vault.keys import Key, new_key_text
from tests.vault import page_reader
from tests.vault.kit import SAMPLE, api_key

DATA = (SAMPLE / "sample.vault").read_bytes()
KEY_TEXT = (SAMPLE / "key.txt").read_text().strip()
KEY = Key.from_text(KEY_TEXT, "the key")
PASSPHRASE = (SAMPLE / "passphrase.txt").read_text("utf-8").strip()
RECORDS = json.loads((SAMPLE / "records.json").read_bytes())
CRLF = DATA.replace(b"\n", b"\r\n")
SMALL = Contents.empty().with_slot(KEY).with_entry(api_key("a")).seal()

quick = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def opened(data, key=KEY):
    return unseal(data, [key], "v")[0]


def with_checksum(data):
    """What a forger would do after an edit."""
    text = data.rpartition(b"\n")[0] + b"\n"
    return text + b"end " + hashlib.sha256(text).hexdigest().encode()


def flipped(data, at, mask):
    return data[:at] + bytes([data[at] ^ mask]) + data[at + 1 :]


@pytest.mark.parametrize(
    "key",
    [KEY, Key.from_passphrase(unicodedata.normalize("NFD", PASSPHRASE), "")],
    ids=["key", "passphrase"],
)
def test_the_version_1_sample_opens(key):
    entries = opened(DATA, key).entries

    assert list(entries) == [record["id"] for record in RECORDS]
    for record in map(dict, RECORDS):
        entry = entries[record.pop("id")]
        assert (entry.provider, entry.type) == (record.pop("provider"), record.pop("type"))
        assert entry.title == record.pop("title", None)
        assert list(entry.allowed_blocks) == record.pop("allowed_blocks", [])
        assert entry.fields == record


def test_a_reader_that_follows_the_page_reads_the_sample():
    assert page_reader.read(DATA, key=KEY_TEXT)[0] == RECORDS
    assert page_reader.read(CRLF + b"\r\n", passphrase=PASSPHRASE)[0] == RECORDS


def test_rotation_keeps_a_slot_whose_key_is_not_at_hand():
    before = opened(DATA)

    records, data_key = page_reader.read(before.rotated().seal(), passphrase=PASSPHRASE)

    assert records == RECORDS
    assert data_key != before.data_key


@quick
@given(st.dictionaries(st.text(min_size=1), st.text(), max_size=4))
def test_any_text_comes_back_exactly_from_both_readers(secrets):
    contents = Contents.empty().with_slot(KEY)
    for name, secret in secrets.items():
        contents = contents.with_entry(api_key(name, secret))
    data = contents.seal()

    assert opened(data).entries == contents.entries
    assert {r["id"]: r["api_key"] for r in page_reader.read(data, key=KEY_TEXT)[0]} == secrets


@pytest.mark.parametrize(
    "data",
    [CRLF, DATA + b"\n", CRLF + b"\r\n", b"\xef\xbb\xbf" + DATA, CRLF.decode().encode("utf-16")],
    ids=["crlf", "final-lf", "final-crlf", "bom", "utf-16"],
)
def test_what_git_and_editors_do_is_harmless(data):
    assert opened(data).entries == opened(DATA).entries


@pytest.mark.parametrize("data", [DATA, CRLF + b"\r\n"], ids=["lf", "crlf"])
def test_every_flipped_bit_is_damage(data):
    for at in range(len(data)):
        for mask in (1, 2, 4, 8, 16, 32, 64, 128, ord("\r") ^ ord("\n")):
            with pytest.raises((DamagedVault, NewerVault)):
                opened(flipped(data, at, mask))


def test_every_truncation_is_damage():
    for length in range(len(DATA)):
        with pytest.raises(DamagedVault):
            opened(DATA[:length])


def test_a_flip_is_refused_even_with_the_checksum_put_right():
    assert with_checksum(DATA) == DATA
    for at in range(DATA.rindex(b"\n")):
        with pytest.raises(VaultError):
            opened(with_checksum(flipped(DATA, at, 1)))


def test_a_slot_cannot_be_dropped_without_the_key():
    with pytest.raises(DamagedVault, match="fails authentication"):
        opened(with_checksum(re.sub(rb"slot passphrase-1 .*\n", b"", DATA)))


@quick
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(DATA)),
            st.integers(0, 80),
            st.binary(max_size=8) | st.sampled_from([*DATA.splitlines(True), b"9" * 5000]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_fuzzed_files_give_a_vault_error_or_the_same_contents(edits):
    data = DATA
    for at, length, text in edits:
        data = data[:at] + text + data[at + length :]
    for candidate in (data, with_checksum(data)):
        with suppress(VaultError):
            assert opened(candidate).entries == opened(DATA).entries


@pytest.mark.parametrize(
    "costs", ["m=4194304 t=3 p=4", "m=65536 t=9999999999 p=4", "m=65536 t=3 p=17", "m=8 t=3 p=4"]
)
def test_costs_are_checked_before_they_are_spent(costs):
    data = with_checksum(DATA.replace(b"m=65536 t=3 p=4", costs.encode()))

    with pytest.raises(DamagedVault, match="costs"):
        unseal(data, [Key.from_passphrase("x", "")], "v", lambda *_: pytest.fail("stretched"))


@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        (b"", DamagedVault, "is empty"),
        (b'{"a": 1}', DamagedVault, "not a blockhost vault"),
        (b"blockhost-vault 3\nanything", NewerVault, "format version 3"),
        (DATA + b"\n\n", DamagedVault, "blank line after"),
        (DATA[:-70], DamagedVault, "cut short"),
        (DATA.replace(b"\nnonce", b"\n<<<<<<< HEAD\nnonce"), DamagedVault, "merge conflict"),
        (with_checksum(DATA.replace(b"passphrase-1", b"key-file-1")), DamagedVault, "one name"),
        (with_checksum(DATA.replace(b"\nnonce", b"\nslot" * 20 + b"\nnonce")), DamagedVault, "16"),
    ],
    ids=["empty", "json", "newer", "long", "short", "conflict", "twins", "many"],
)
def test_errors_name_the_cause(data, error, words):
    with pytest.raises(error, match=words):
        opened(data)


@pytest.mark.parametrize("line", [b"[]", b"{", b'{"type":"api_key"}', b'{"type":"new"}', b"\xff"])
def test_another_writers_malformed_record_is_damage(line):
    contents = opened(SMALL)
    version, slots, nonce, body = envelope.parse(SMALL, "v")
    cipher, header = AESGCM(contents.data_key), envelope.header(version, slots, nonce)
    body = cipher.encrypt(nonce, cipher.decrypt(nonce, body, header) + line + b"\n", header)

    with pytest.raises(DamagedVault, match="records"):
        opened(envelope.render(envelope.Envelope(version, slots, nonce, body)))


def test_a_wrong_key_is_told_from_damage():
    with pytest.raises(WrongKey):
        opened(DATA, Key.from_text(new_key_text(), "another"))


def test_each_write_has_a_fresh_nonce():
    contents = opened(DATA)

    assert len({envelope.parse(contents.seal(), "v").nonce for _ in range(20)}) == 20


def test_a_key_may_be_hex_or_url_safe():
    secret = b"\xff" * 3 + os.urandom(29)
    spellings = [secret.hex(), base64.urlsafe_b64encode(secret).decode().rstrip("=")]

    assert {Key.from_text(text, "").secret for text in spellings} == {secret}


def test_no_repr_shows_a_secret():
    contents = opened(DATA)
    text = repr(contents) + repr(KEY)

    assert "sample-" not in text
    assert repr(contents.data_key) not in text
    assert repr(KEY.secret) not in text


def test_workers_get_no_refresh_settings_and_no_field_of_a_later_release():
    fields = {**opened(DATA).entries["calendar"].fields, "later": 1, "refreshed_at": 1}

    assert Entry("c", "google", "oauth2", fields).for_worker() == {
        "id": "c",
        "provider": "google",
        "type": "oauth2",
        "title": None,
        "access_token": "sample-access-token",
        "access_token_expires_at": 4102444800,
        "refresh_token": "sample-refresh-token",
        "scopes": ["calendar.read", "profile"],
    }
