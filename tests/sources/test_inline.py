"""Credentials that come with the request."""

import json

import grpc
import pytest

from blockhost.model.channel import UNIX_SOCKET, Channel
from blockhost.server.grpc.channel import channel_of
from tests.sources.kit import CANARY, assert_canary_is_hidden, audit_of, inline, key_document
from tests.support import batches
from tests.support.certificates import write_certificate

KEY = key_document("an-inline-secret")


def test_a_block_gets_it_under_an_id_of_its_own(host):
    results = [
        host.run(block, **inline(document))
        for block, document in [
            ("Take", KEY),
            ("TakeInTurn", KEY | {"title": "Another title"}),
            ("Take", key_document("another-secret")),
        ]
    ]
    secrets, ids = zip(*(result.values for result in results), strict=True)
    assert [each[::-1] for each in secrets] == [*["an-inline-secret"] * 2, "another-secret"]
    assert ids[0] == ids[1] != ids[2] and ids[0].startswith("inline:")
    (line,) = audit_of(host, results[0])
    assert (line["event"], line["credential"]) == ("credential_used", ids[0])
    # Nothing is kept for a later run.
    assert host.run("Take").code == "INVALID_INPUT"
    assert host.run("Take", credentials={"credentials": ids[0]}).code == "CREDENTIAL_NOT_FOUND"


def test_every_item_of_a_batch_gets_it(host):
    results = batches.results(batches.start(host, "Take", [{}] * 3, **inline(KEY)))
    assert [result.values[0][::-1] for result in results] == ["an-inline-secret"] * 3


def test_it_is_redacted(host):
    assert_canary_is_hidden(host, **inline(key_document(CANARY)))


def test_it_must_fit_the_block(host):
    token = {"provider": "acme", "type": "oauth2", "access_token": "a-long-token"}
    assert host.run("Scoped", **inline(token | {"scopes": ["read", "write"]})).code == "DONE"
    for document in (token, KEY):
        result = host.run("Scoped", **inline(document))
        assert result.code == "CREDENTIAL_REJECTED"
        assert [line["event"] for line in audit_of(host, result)] == ["credential_refused"]


def test_a_token_is_never_refreshed(host, issuer):
    def run(seconds_left):
        fields = issuer.credential(seconds_left)
        return host.run("Take", **inline({"provider": "acme", "type": "oauth2", **fields}))

    assert run(200).values[0][::-1] == "access-token-0"
    assert run(-1).code == "CREDENTIAL_EXPIRED"
    assert issuer.requests == []


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ("sk-SECRET", "must be a JSON object"),
        ('"sk-SECRET"', "must be a JSON object"),
        ('{"api_key": "sk-SECRET\\ud800"}', "must be a JSON object"),
        ("[" * 30_000, "must be a JSON object"),
        ({"type": "api_key", "api_key": "sk-SECRET"}, 'no "provider"'),
        (KEY | {"type": ["sk-SECRET"]}, '"type" must be one of'),
        (KEY | {"apikey": "sk-SECRET"}, 'did you mean "api_key"'),
        (KEY | {"sk-SECRET-1": 1}, "unknown field"),
        (KEY | {"id": "shared"}, 'unknown field "id"'),
        (KEY | {"api_key": {"env": "SECRET"}}, "must be a string"),
    ],
    ids=range(10),
)
def test_a_mistake_is_named_and_not_quoted(host, document, words):
    result = host.run("Take", **inline(document))
    assert result.code == "INVALID_INPUT"
    assert words in result.error.message and "SECRET" not in str(result.error)
    assert result.error.violations[0].path == "/credentials"


def test_it_needs_a_field_that_has_no_other_credential(host):
    results = [
        host.run("Variables", **inline(KEY)),
        host.run("Take", **inline(KEY, "credentails")),
        host.run("Take", credentials={"credentials": "shared"}, **inline(KEY)),
        host.run("Take", {"credentials": {"id": "shared"}}, **inline(KEY)),
    ]
    assert [result.code for result in results] == ["INVALID_INPUT"] * 4


def test_a_large_one_is_refused(host):
    with pytest.raises(grpc.RpcError, match="larger than 65536 bytes") as caught:
        host.run("Take", **inline(key_document("é" * 33_000)))
    assert caught.value.code() is grpc.StatusCode.INVALID_ARGUMENT


async def test_grpc_reports_how_a_call_arrived(tmp_path):
    write_certificate(tmp_path, "own")
    certificate, key = ((tmp_path / f"own.{end}").read_bytes() for end in ("pem", "key"))

    async def answer(request, context):
        return json.dumps(channel_of(context)).encode()

    methods = {"Ask": grpc.unary_unary_rpc_method_handler(answer)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Test", methods)])
    plain = server.add_insecure_port("127.0.0.1:0")
    secure = server.add_secure_port(
        "127.0.0.1:0", grpc.ssl_server_credentials([(key, certificate)])
    )
    server.add_insecure_port(socket := f"unix:{tmp_path}/s")
    await server.start()
    direct, trust = [("grpc.enable_http_proxy", 0)], grpc.ssl_channel_credentials(certificate)
    try:
        for client, expected in [
            (grpc.aio.insecure_channel(f"127.0.0.1:{plain}", direct), (False, "127.0.0.1")),
            (grpc.aio.secure_channel(f"127.0.0.1:{secure}", trust, direct), (True, "127.0.0.1")),
            (grpc.aio.insecure_channel(socket, direct), (False, UNIX_SOCKET)),
        ]:
            async with client:
                seen = json.loads(await client.unary_unary("/Test/Ask")(b""))
            assert Channel(*seen) == expected
    finally:
        await server.stop(None)
