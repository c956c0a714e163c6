"""Input that a request or a timer cannot carry gets a message, and costs nothing else."""

import json

import pytest
from click.testing import CliRunner

from blockhost.cli import main
from tests.support.host import after, cli

NOT_UTF8 = b"caf\xe9".decode(errors="surrogateescape")
LINE = '{"text": "one"}\n'


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["run", NOT_UTF8], "not UTF-8"),
        (["show", NOT_UTF8], "not UTF-8"),
        (["list", "--query", NOT_UTF8], "not UTF-8"),
        (["list", "--category", NOT_UTF8], "not UTF-8"),
        (["run", "X", "--timeout", "9" * 20 + "d"], "out of range"),
        (["serve", "/nonexistent", "--worker-memory", "9" * 20], "out of range"),
    ],
)
def test_an_argument_is_refused_by_name(args, complaint):
    result = CliRunner().invoke(main.cli, args)
    assert result.exit_code == 2
    assert complaint in result.output


def test_closed_standard_input():
    result = cli("run", "X", "-", command=after("os.close(0)"))
    assert (result.returncode, "standard input is closed" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("content", "failed"),
    [
        ((LINE * 2).encode("utf-16")[:-3], [False, True]),
        (f'{{"text": "\ud800"}}\n{LINE}'.encode("utf-16", "surrogatepass"), [True, False]),
        (b'{"text": "caf\xe9"}\n' + LINE.encode(), [True, False]),
    ],
    ids=["utf-16-cut-short", "utf-16-half-a-pair", "latin-1"],
)
def test_a_batch_line_that_is_not_text_fails_alone(tmp_path, content, failed):
    (tmp_path / "in.jsonl").write_bytes(content)
    result = cli("run", "TextStatisticsBlock", "--batch", tmp_path / "in.jsonl")
    assert [bool(json.loads(line)["error"]) for line in result.stdout.splitlines()] == failed
    assert (result.returncode, "1 of 2 runs failed" in result.stderr) == (1, True)
