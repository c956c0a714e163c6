"""The starter blocks as a caller meets them: on a real host, with a vault made as the docs say."""

import hmac
import json
import re
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from blockhost.v1 import blockhost_pb2 as pb
from tests.blocks.servers import DONE, USAGE, MailServer, delta
from tests.sdk.web import Site, reply, self_signed, streamed
from tests.support.host import Host
from tests.support.pages import fenced, run_script

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/starter-blocks.md"
TEXT = PAGE.read_text(encoding="utf-8")
EXAMPLES = re.findall(r"^\| (\w+Block) \| `(.+?)` \| (.+) \|$", TEXT, re.MULTILINE)
TOKEN = "canary-0123456789"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("starters")
    tls, certificate = self_signed(folder, "localhost")
    api, other, private = Site([], tls), Site([]), Site([])
    mail = MailServer("starttls", tls)
    env = {
        "BLOCKHOST_VAULT": str(folder / "secrets.vault"),
        "BLOCKHOST_KEY_FILE": str(folder / "vault.key"),
        "SSL_CERT_FILE": str(certificate),
    }

    def shell(script, env=env):
        return run_script(script, folder, env=env).stdout

    shell(
        fenced(PAGE, "sh")[0]
        .replace("api.example.com", f"localhost:{api.port}")
        .replace("smtp.example.com:587", f"localhost:{mail.port}")
        .replace("example-token", TOKEN),
        env={},
    )
    (folder / "rates.json").write_text(fenced(PAGE, "json")[0])
    arguments = ["--token-rates", str(folder / "rates.json"), "--workers", "1"]
    for server in (api, other, mail):
        arguments += ["--allow-host", f"127.0.0.1:{server.port}"]
    with Host(*arguments, env=env) as host:
        yield SimpleNamespace(
            host=host, shell=shell, api=api, other=other, private=private, mail=mail
        )
        assert TOKEN not in host.log()
    for server in (api, other, private, mail):
        server.close()


def test_the_page_lists_what_is_served(world):
    listed = world.host.stub.ListBlocks(pb.ListBlocksRequest())
    assert not listed.load_failures
    linked = dict(re.findall(r"\[(\w+Block)\]\(\.\./(.+?)\)", TEXT))
    assert {block.name for block in listed.blocks} == linked.keys()
    assert all(f"class {name}(" in (ROOT / path).read_text() for name, path in linked.items())
    assert len(EXAMPLES) == 6


@pytest.mark.parametrize(("block", "given", "expected"), EXAMPLES)
def test_the_pages_examples(world, block, given, expected):
    outputs = world.host.run(block, json.loads(given)).outputs
    compact = {"separators": (",", ":")}
    assert (
        " ".join(f"`{pin}: {json.dumps(value, **compact)}`" for pin, value in outputs) == expected
    )


def test_the_pages_signing_command(world):
    signature = hmac.digest(b"example-signing-key", b"hello", "sha256").hex()
    assert signature in world.shell(fenced(PAGE, "sh")[1])


def test_every_fixture_passes(world):
    report = json.loads(world.shell("blockhost test --json"))
    assert [result["status"] for result in report["results"]] == ["passed"] * 10


def test_a_request_with_a_vault_credential(world):
    world.api.replies = [reply(body=f"you sent {TOKEN}")]

    def get(url, credential="api"):
        named = {"credentials": credential} if credential else {}
        return world.host.run("HttpRequestBlock", {"url": url}, credentials=named)

    assert (
        dict(get(f"https://localhost:{world.api.port}/").outputs)["body"] == "you sent [REDACTED]"
    )
    assert world.api.seen[-1].headers["authorization"] == f"Bearer {TOKEN}"
    assert "was not sent" in get(world.other.url).error.message
    assert get(world.other.url, "signing").error.code == pb.ERROR_CODE_CREDENTIAL_REJECTED
    assert "--allow-host" in get(world.private.url, None).error.message
    assert world.other.seen == world.private.seen == []
    assert dict(get(world.other.url, None).outputs)["body"] == "ok"


def test_mail_needs_approval(world):
    given = {
        "host": "localhost",
        "port": world.mail.port,
        "sender": "bot@example.com",
        "to": ["a@example.com"],
        "subject": "Hello",
        "body": "Text",
    }
    login = {"credentials": {"credentials": "mail"}}
    refused = world.host.run("SendEmailBlock", given, **login)
    assert (refused.error.code, world.mail.logins) == (pb.ERROR_CODE_APPROVAL_REQUIRED, [])
    sent = world.host.run("SendEmailBlock", given, approved=True, **login)
    assert dict(sent.outputs)["message_id"] == world.mail.message()["Message-ID"]
    assert world.mail.logins == [("bot", "example-pass")]


def test_chat_streams_and_is_billed_by_the_operators_rates(world):
    heard = threading.Event()
    world.api.replies = [streamed(delta("Hel"), heard, delta("lo", "stop"), USAGE, DONE)]
    given = {"base_url": f"https://localhost:{world.api.port}", "model": "small", "prompt": "Hi"}
    request = pb.RunRequest(
        block="ChatCompletionBlock",
        input_json=json.dumps(given),
        credentials={"credentials": "api"},
    )
    frames = []
    for response in world.host.stub.Run(request, timeout=60):
        frames += response.frames
        if frames[-1].HasField("output"):
            heard.set()
    values = [frame.output.value_json for frame in frames if frame.HasField("output")]
    assert values == ['"Hel"', '"lo"', '"Hello"', '"stop"']
    assert frames[-1].done.usage.credits == 6 + 1 + 2


def test_importing_the_blocks_loads_no_heavy_library():
    modules = ", ".join(f"blocks.{path.stem}" for path in ROOT.glob("blocks/[a-z]*.py"))
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert not {"aiohttp", "yarl", "jinja2", "jmespath", "smtplib", "grpc"} & set(loaded)
