import pytest

from blockhost._errors import ConfigError
from blockhost._secret_files import read_secret_lines, read_secret_text


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, mark, encoding, ending):
    path = tmp_path / "secret"
    path.write_bytes(f"{mark} pass wörd {ending}".encode(encoding))

    assert read_secret_text(path, "passphrase file") == " pass wörd "


def test_lines_are_trimmed_and_blank_ones_dropped(tmp_path):
    path = tmp_path / "tokens"
    path.write_bytes(b"\xef\xbb\xbfone \r\n\r\n\ttwo\rthree\n\n")

    assert read_secret_lines(path, "token file") == ["one", "two", "three"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (None, "cannot read token file .* No such file"),
        (b" \r\n\n", "is empty"),
        (b"canary\xe9", "is not text"),
        ("canary".encode("utf-16-le"), "is not text"),
        (b"canary" * 200_000, "larger than 1 MiB"),
    ],
    ids=["missing", "blank", "latin-1", "unmarked-utf-16", "huge"],
)
def test_a_bad_file_is_named_and_not_quoted(tmp_path, data, words):
    path = tmp_path / "tokens"
    if data is not None:
        path.write_bytes(data)

    with pytest.raises(ConfigError, match=words) as caught:
        read_secret_lines(path, "token file")
    assert "canary" not in caught.value.message + caught.value.hint
