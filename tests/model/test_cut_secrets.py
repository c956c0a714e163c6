"""Secrets as real libraries and the host itself shorten, wrap and encode them."""

import base64
import csv
import io
import json
import pprint
import quopri
import random
import reprlib
import shlex
import string
import textwrap
from email.message import EmailMessage
from xml.sax.saxutils import escape

import markupsafe
import pydantic
import pytest
import yaml

from blockhost.compat.truncation import cut_middle
from blockhost.model.byte_search import LARGE_BYTES, finder
from blockhost.model.outcome import bounded
from blockhost.model.redaction import MASK, Redactor
from blockhost.model.text import excerpt
from blockhost.model.violations import pointer
from blockhost.process.environment import secrets_in

ALPHABETS = [string.ascii_letters + string.digits + extra for extra in ("", "-_.", "/+=~?>~?>")]
ODD = ALPHABETS[0] + "\\\"'%/ &é~<" * 2
NUMBER = pydantic.TypeAdapter(int)


def cases(count=40):
    """Yields a secret, and two fillers that move it across the cuts and line ends."""
    rng = random.Random(17)
    for number in range(count):
        alphabet = [*ALPHABETS, ODD][number % 4]
        middle = "".join(rng.choices(alphabet, k=rng.choice([14, 22, 38, 62, 160])))
        yield f"s{middle}s", "#" * rng.randrange(80), "#" * rng.randrange(30)


def rejected(value):
    with pytest.raises(pydantic.ValidationError) as caught:
        NUMBER.validate_python(value)
    return str(caught.value)


def as_csv(text):
    csv.writer(buffer := io.StringIO()).writerow([text])
    return buffer.getvalue()


def mailed(data):
    message = EmailMessage()
    message.set_content(data, "application", "octet-stream")
    return message.as_bytes().decode().replace("\n", "\r\n")


def pieces(secret, size):
    return [secret[at : at + size] for at in range(len(secret) - size + 1)]


def in_output(redactor, text):
    return json.loads(redactor.json(json.dumps([text], ensure_ascii=False).encode()))[0]


@pytest.fixture(params=["few", "indexed"])
def redactor_of(request):
    others = tuple(f"another-key-{n:02}" for n in range(20 * (request.param == "indexed")))
    return lambda secret: Redactor((*others, secret))


MARKED = {
    "pydantic": lambda s, a, b: rejected(a + s + b),
    "pydantic, of a dict": lambda s, a, b: rejected({"key": s, "other": s + b[:9]}),
    "pydantic, of bytes": lambda s, a, b: rejected((s + a + s).encode()),
    "reprlib": lambda s, a, b: reprlib.repr(s + a + s),
    "bounded": lambda s, a, b: bounded(b + s + a * 9 + s + b, 120),
    "excerpt": lambda s, a, b: excerpt(a + s, 90),
    "truncation": lambda s, a, b: cut_middle(s + a + s, 44),
    "pointer": lambda s, a, b: pointer([s, a * 2 + b + s]),
    "markupsafe": lambda s, a, b: str(markupsafe.escape(s)),
    "xml": lambda s, a, b: escape(s, {"'": "&apos;"}),
    "shell": lambda s, a, b: shlex.quote(s),
    "csv": lambda s, a, b: as_csv(s),
}


@pytest.mark.parametrize("how", MARKED)
def test_a_shortened_or_escaped_secret_is_hidden_in_errors_and_outputs(how, redactor_of):
    shown = 0
    for secret, before, after in cases():
        text, redactor = MARKED[how](secret, before, after), redactor_of(secret)
        shown += any(piece in text for piece in pieces(secret, 8))
        message, output = redactor.message(text), in_output(redactor, text)
        assert not any(piece in message for piece in pieces(secret, 8)), (secret, message)
        assert not any(piece in output for piece in pieces(secret, 14)), (secret, output)
        assert secret[-8:] not in output, (secret, output)
    assert shown >= 10


ENCODED = {
    "url-safe": lambda data: base64.urlsafe_b64encode(data).decode(),
    "jwt": lambda data: "eyJhbGciOiJub25lIn0." + base64.urlsafe_b64encode(data).decode().strip("="),
    "mime": lambda data: base64.encodebytes(data).decode(),
    "repr of mime": lambda data: repr(base64.encodebytes(data)),
    "json of mime": lambda data: json.dumps(base64.encodebytes(data).decode()),
    "pem, url-safe": lambda data: "\n".join(pieces(ENCODED["url-safe"](data) + " " * 64, 64)[::64]),
    "mail": mailed,
    "yaml": lambda data: yaml.safe_dump({"data": {"key": data}}),
}


@pytest.mark.parametrize("how", ENCODED)
def test_base64_is_hidden_however_it_is_wrapped_and_aligned(how, redactor_of):
    for secret, before, after in cases():
        data, redactor = (before + secret + after).encode(), redactor_of(secret)
        text = ENCODED[how](data)
        inside = slice(len(before) * 4 // 3 + 1, (len(data) - len(after)) * 4 // 3)
        encodings = (base64.b64encode(data), base64.urlsafe_b64encode(data))
        telling = [piece for each in encodings for piece in pieces(each.decode()[inside], 8)]
        assert any(piece in text for piece in telling)
        by_line = "\n".join(redactor.message(line) for line in text.splitlines())
        for clean in (redactor.message(text), in_output(redactor, text)):
            assert not any(piece in clean for piece in telling), (secret, clean)
        assert not any(piece in by_line for piece in telling), (secret, by_line)


UNMARKED = {
    "slice": lambda s, a, b: (a + s)[:90],
    "middle": lambda s, a, b: f"near {s[2:-2]} in line 1",
    "textwrap": lambda s, a, b: textwrap.fill(a + s, 40),
    "pprint": lambda s, a, b: pprint.pformat((a + s).encode(), width=40),
    "quoted-printable": lambda s, a, b: quopri.encodestring((a + s).encode()).decode(),
    "deep in a long text": lambda s, a, b: "x " * 40_000 + s[1:] + " y" * 1000,
}


@pytest.mark.parametrize("how", UNMARKED)
def test_no_long_piece_survives_in_a_message(how):
    for secret, before, after in cases(20):
        clean = Redactor((secret,)).message(UNMARKED[how](secret, before, after))
        assert not any(piece in clean for piece in pieces(secret, 12)), (secret, clean[-2500:])


def test_a_large_output_and_a_later_line_are_searched_like_any_other():
    filler = "Some prose, on a line of its own.\n" * 200
    spellings = [
        *MARKED.values(),
        *(lambda s, a, b, f=f: f((a + s).encode()) for f in ENCODED.values()),
    ]
    for secret, before, after in cases(8):
        redactor = Redactor((secret,))
        for spell in spellings:
            text = spell(secret, before, after)
            large = in_output(redactor, f"{filler}# {text}")
            assert large == filler + in_output(redactor, f"# {text}")
        for at in range(30):
            assert redactor.message("#" * at + secret[1:13] + after) == "#" * at + MASK + after


@pytest.mark.parametrize("start", [b"", b"\0"])
def test_the_quick_search_agrees_with_pythons(start):
    rng = random.Random(17)
    data = start + bytes(rng.choices(b"abc\xe2", k=LARGE_BYTES))
    needles = [bytes(rng.choices(b"abc\xe2\0", k=rng.randrange(9))) for _ in range(500)]
    needles += [data[-50:], data[-50:] + b"a", data[:40] + b"!"]
    assert list(map(finder(data), needles)) == list(map(data.find, needles))


def test_only_the_lines_with_the_secret_are_masked():
    text = base64.encodebytes(b"a" * 100 + b"the-secret-of-a-key" + b"z" * 100).decode()
    first, _, _, last = text.splitlines()
    clean = in_output(Redactor(("the-secret-of-a-key",)), text)
    assert clean.splitlines() == [first, MASK, MASK, last]


@pytest.mark.parametrize(
    ("secret", "text"),
    [
        ("sk-ant-api03-Zx81kQ0vBn55", "Set KEY=sk-ant-api03-... in your shell"),
        ("postgresql://app:Zx81kQ0v@db.example.com/shop", "Read db.example.com/shop... today"),
        ("eyJhbGciOiJIUzI1NiJ9.Zx81kQ0vBn55.c2ln", "eyJhbGciOiJIUzI1NiJ9.b3RoZXI.b3RoZXI\n"),
    ],
)
def test_an_output_keeps_what_it_only_has_in_common_with_a_secret(secret, text):
    assert in_output(Redactor((secret,)), text) == text


def test_ordinary_text_is_left_alone():
    text = (
        pydantic.BaseModel.__doc__ + base64.encodebytes(random.Random(0).randbytes(9999)).decode()
    )
    for secret in ("password123", *(secret for secret, _, _ in cases(12))):
        assert Redactor((secret,)).message(f"wrong password: {text}") == f"wrong password: {text}"


def test_which_variables_are_secrets():
    variables = {
        "OPENAI_API_KEY": "a-long-key\n",
        "PGPASSWORD": "a-password",
        "DATABASE_URL": "postgresql://app:p%40ss-word@db/shop",
        "SHORT_TOKEN": "1234567",
        "AWS_REGION": "eu-central-1",
        "SSH_KEY_FILE": "/run/secrets/key",
        "HTTPS_PROXY": "http://proxy.example.com:3128/",
    }
    assert secrets_in(variables) == ("a-long-key", "a-password", "p%40ss-word", "p@ss-word")
