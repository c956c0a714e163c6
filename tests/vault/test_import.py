"""`blockhost vault import`."""

import json

import pytest

CANARY = "canary-7d21"
DOTENV = """# Keys
OPENAI_API_KEY=sk-1 # for tests

export GITHUB_TOKEN="é two
lines"
STRIPE_SECRET_KEY='${not} #expanded'
UNUSED=
"""
RECORDS = [
    {"id": "a", "provider": "github", "type": "api_key", "api_key": "é\u2028", "owner": "ada"},
    {"id": "b", "type": "user_password", "username": "u", "password": "", "allowed_blocks": ["B"]},
]
JSONL = "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in RECORDS)
GOOD = '{"id": "good", "provider": "p", "type": "api_key", "api_key": "k"}\n'
SAVED_AS = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": lambda text: text.rstrip("\n").encode(),
}


def run_import(vault, data, *flags):
    return vault.cli("import", "-", *flags, stdin=data)


def line_with(**changes):
    record = {"id": "x", "provider": "p", "type": "api_key", "api_key": CANARY}
    return json.dumps(record | changes)


@pytest.mark.parametrize("saved", SAVED_AS)
def test_each_variable_becomes_an_api_key(vault, tmp_path, saved):
    (tmp_path / ".env").write_bytes(SAVED_AS[saved](DOTENV))

    assert "3 added" in vault.cli("import", tmp_path / ".env").text
    assert {e.id: (e.provider, e.fields["api_key"]) for e in vault.entries().values()} == {
        "OPENAI_API_KEY": ("openai", "sk-1"),
        "GITHUB_TOKEN": ("github", "é two\nlines"),
        "STRIPE_SECRET_KEY": ("stripe", "${not} #expanded"),
    }


@pytest.mark.parametrize(
    "data", [*(save(JSONL) for save in SAVED_AS.values()), json.dumps(RECORDS, indent=2)]
)
def test_each_object_becomes_a_credential_and_options_fill_its_gaps(vault, data):
    flags = ["--provider", "smtp", "--owner", "bob", "--allow-block", "A", "--json"]

    assert run_import(vault, data, *flags).json()["added"] == ["a", "b"]
    stored = vault.entries().values()
    assert [(e.provider, e.owner, e.allowed_blocks, e.fields) for e in stored] == [
        ("github", "ada", ("A",), {"api_key": "é\u2028"}),
        ("smtp", "bob", ("B",), {"username": "u", "password": ""}),
    ]


FAULTS = {
    "neither a variable": f"A=1\n\n{CANARY}\n",
    "nor a JSON object": f'A=1\n\nB="{CANARY}\n',
    "not expanded": f"A=1\n# two\nB=${{HOME}}{CANARY}\n",
    "typographic": f"A=1\n\nB=\u201c{CANARY}\u201d\n",
    "the same id is on line 1": f"A=1\n\nA={CANARY}\n",
    "not UTF-8": b"A=1\n\nB=\xe9\n",
    "larger than 1 MiB": "A=1\n\nB=" + CANARY * 100_000,
    "is not JSON": f"{GOOD}\n{line_with()[:-2]}\n",
    "is not valid JSON": f"[\n{GOOD},{CANARY}]",
    "not a JSON object": f'{GOOD}\n"{CANARY}"\n',
    'no "id"': f"{GOOD}\n{line_with(id=None)}",
    'no "provider"': f"{GOOD}\n{line_with(provider=None)}",
    "must be one of": f"{GOOD}\n{line_with(type=CANARY)}",
    "the owner must be": f"{GOOD}\n{line_with(owner='')}",
    '"allowed_blocks" must be': f"{GOOD}\n{line_with(allowed_blocks='')}",
    "unknown field": f"{GOOD}\n{line_with(ownr='ada')}",
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_names_its_line_quotes_nothing_and_imports_nothing(vault, words):
    before = vault.path.read_bytes()

    outcome = run_import(vault, FAULTS[words])

    assert outcome.status == 1
    assert words in outcome.text
    assert "line 3" in outcome.text
    assert CANARY not in outcome.text
    assert vault.path.read_bytes() == before


def test_a_credential_that_differs_is_replaced_only_on_request(vault):
    run_import(vault, "A=1\nB=1", "--owner", "ada")

    refusal = run_import(vault, "C=1\nA=1\nB=2")
    assert "line 3" in refusal.text
    assert "--replace" in refusal.text
    assert list(vault.entries()) == ["A", "B"]

    result = run_import(vault, "C=1\nA=1\nB=2", "--replace", "--json").json()
    assert result == {"added": ["C"], "replaced": ["B"], "unchanged": ["A"]}
    assert (vault.entries()["B"].fields, vault.entries()["B"].owner) == ({"api_key": "2"}, "ada")


def test_an_empty_or_missing_file_is_an_error(vault, tmp_path):
    assert "holds no credentials" in run_import(vault, "# Nothing yet\n").text
    assert vault.cli("import", tmp_path / "absent").status == 2
