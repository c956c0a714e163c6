"""Tokens, TLS and mutual TLS."""

import shutil

import grpc
import pytest

from blockhost.client import TLS, CallError, Client
from blockhost.v1 import blockhost_pb2 as pb
from tests.support.certificates import write_certificate
from tests.support.host import Host, cli, wait_for
from tests.support.probes import get, is_serving, refusal

ADMIN = ("--admin-listen", "127.0.0.1:0")


def admitted(host, **settings):
    try:
        with Client(host.address, **settings) as client:
            return bool(client.list_blocks(deadline=20).blocks)
    except CallError:
        return False


def test_only_health_needs_no_token(tmp_path):
    (tmp_path / "tokens").write_bytes(b"\xef\xbb\xbffirst\r\n\r\nsecond\r\n")
    with Host("--token-file", tmp_path / "tokens") as host:
        assert is_serving(host.channel)
        assert admitted(host, token="first")
        assert admitted(host, token="second")
        for value in ("", "Bearer ", "Bearer firs", "Bearer first1", "Basic first", "first"):
            call = host.start("TextStatisticsBlock", metadata=[("authorization", value)])
            assert refusal(call)[0] == "UNAUTHENTICATED"
        reflect = host.channel.stream_stream(
            "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
        )
        for call in (
            reflect(iter([b""])),
            host.stub.RunBatch(pb.RunBatchRequest()),
            lambda: host.stub.GetBlock(pb.GetBlockRequest()),
            lambda: host.stub.ListBlocks(pb.ListBlocksRequest()),
            lambda: host.stub.ListCredentials(pb.ListCredentialsRequest()),
        ):
            assert refusal(call)[0] == "UNAUTHENTICATED"


def test_tokens_are_rotated_without_a_restart(tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_text("old\n")
    with Host("--token-file", tokens) as host:
        tokens.write_text("")
        wait_for(lambda: "keeping the tokens" in host.log())
        assert admitted(host, token="old")
        assert not admitted(host)
        tokens.write_text("new\n")
        wait_for(lambda: admitted(host, token="new"))
        assert not admitted(host, token="old")


def test_a_renewed_certificate_is_picked_up_on_every_port(tmp_path):
    for name in ("old", "new"):
        write_certificate(tmp_path, name, write_certificate(tmp_path, f"{name}-ca"))
    old, new = TLS(tmp_path / "old-ca.pem"), TLS(tmp_path / "new-ca.pem")
    flags = ("--tls-cert", tmp_path / "old.pem", "--tls-key", tmp_path / "old.key")
    with Host(*flags, *("--listen", "127.0.0.1:0") * 2) as host:
        assert admitted(host, tls=old)
        assert not admitted(host)
        assert not admitted(host, tls=new)
        shutil.copy(tmp_path / "new.pem", tmp_path / "old.pem")
        wait_for(lambda: "is not the key of" in host.log())
        assert admitted(host, tls=old)
        shutil.copy(tmp_path / "new.key", tmp_path / "old.key")
        wait_for(lambda: admitted(host, tls=new))
        host.address = host.ready["listen"][1]
        assert admitted(host, tls=new)
        assert not admitted(host, tls=old)


def test_mutual_tls_and_a_token_with_the_cli_and_the_probes(tmp_path):
    authority = write_certificate(tmp_path, "ca")
    for name, issuer in [("host", authority), ("client", authority), ("stranger", None)]:
        write_certificate(tmp_path, name, issuer)
    (tmp_path / "token").write_text("sesame\n")
    serving = "--tls-cert host.pem --tls-key host.key --tls-client-ca ca.pem --token-file token"
    with Host(*serving.split(), *ADMIN, cwd=tmp_path) as host:

        def command(words):
            return cli(*words.split(), "--connect", host.address, cwd=tmp_path)

        calling = "--tls-ca ca.pem --tls-cert client.pem --tls-key client.key"
        assert command(f"health {calling}").returncode == 0
        result = command(f'run TextStatisticsBlock {{"text":"a"}} {calling} --token-file token')
        assert result.stdout.startswith("words: 1")
        result = command(f"list {calling}")
        assert (result.returncode, "--token-file" in result.stderr) == (1, True)
        ca = tmp_path / "ca.pem"
        assert not admitted(host, token="sesame", tls=TLS(ca))
        stranger = TLS(ca, tmp_path / "stranger.pem", tmp_path / "stranger.key")
        assert not admitted(host, token="sesame", tls=stranger)
        with pytest.raises(grpc.RpcError):
            is_serving(host.channel)
        assert [get(host, path)[0] for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_key_that_is_not_the_certificates_refuses_to_start(tmp_path):
    write_certificate(tmp_path, "one")
    write_certificate(tmp_path, "two")
    flags = "--listen 127.0.0.1:0 --tls-cert one.pem --tls-key two.key"
    result = cli("serve", *flags.split(), cwd=tmp_path)
    assert (result.returncode, "is not the key of" in result.stderr) == (2, True)
