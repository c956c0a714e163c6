"""What callers may do on a real host."""

import base64
import contextlib
import http.client
import json
import ssl

import grpc
import pytest

from blockhost.client import CallError, RunError
from blockhost.v1 import blockhost_pb2 as pb
from tests.support.files import failed, read, refused
from tests.support.host import cli, request, wait_for
from tests.support.probes import is_serving, refusal


def names(client):
    return [block.name for block in client.list_blocks().blocks]


def bearer(name):
    return [("authorization", f"Bearer token-of-{name}")]


def test_every_call_but_health_needs_an_identity(office):
    assert is_serving(office.channel)
    service = pb.DESCRIPTOR.services_by_name["BlockService"]
    methods = [f"/{service.full_name}/{method.name}" for method in service.methods]
    reflection = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    for method in (*methods, reflection, "/no.Such/Method"):
        for metadata in (None, bearer("nobody")):
            call = office.channel.stream_stream(method)(iter([b""]), metadata=metadata)
            assert refusal(call)[0] == "UNAUTHENTICATED", method
    list_services = b"\x3a\x00"
    call = office.channel.stream_stream(reflection)(iter([list_services]), metadata=bearer("staff"))
    assert b"BlockService" in next(call)
    with pytest.raises(grpc.RpcError) as caught:
        office.channel.unary_unary("/no.Such/Method")(b"", metadata=bearer("staff"))
    assert caught.value.code().name == "UNIMPLEMENTED"


def test_listings_show_only_what_the_caller_may_use(office):
    billing, everything = office.client("billing"), names(office.client("shared"))
    assert names(billing) == [
        "Copy",
        "ReadMedia",
        "SendMoney",
        "SendNote",
        "SendSigned",
        "WriteMedia",
    ]
    assert "FireStaff" in everything
    assert names(office.client("staff")) == everything
    assert names(office.client("nothing")) == []
    failures = billing.list_blocks().load_failures
    assert [each.block for each in failures] == ["SendBroken"] and "Fire" not in str(failures)
    assert len(office.client("staff").list_blocks().load_failures) == 2
    for name, count in (("billing", 1), ("staff", 2), ("shared", 2), ("nothing", 0)):
        ids = [each.id for each in office.client(name).list_credentials()]
        assert ids == ["billing-key", "staff-key"][:count]


@pytest.mark.parametrize("key", ["FireStaff", "id-firestaff", "FireStaf", "FireBroken", "staff"])
def test_a_hidden_block_looks_like_one_that_does_not_exist(office, key):
    billing = office.client("billing")
    expected = f'caller "billing" may not use a block "{key}"'
    assert refused("PERMISSION_DENIED", billing.run, key) == expected
    assert refused("PERMISSION_DENIED", billing.get_block, key) == expected
    assert refused("PERMISSION_DENIED", billing.list_credentials, block=key) == expected
    batch = pb.RunBatchRequest(run=request(key), inputs_json=["{}"])
    assert (
        refusal(office.stub.RunBatch(batch, metadata=bearer("billing")))[0] == "PERMISSION_DENIED"
    )


def test_mistakes_within_a_callers_rights_are_explained(office):
    billing = office.client("billing")
    assert billing.run("id-sendnote").pins == billing.run("SendNote").pins == {"text": ["done"]}
    assert 'did you mean "SendNote"' in refused("NOT_FOUND", billing.run, "SendNot")
    assert 'did you mean "SendNote"' in refused("PERMISSION_DENIED", billing.run, "sendnote")
    message = refused("NOT_FOUND", billing.run, "SendBroken")
    assert message == 'block "SendBroken" failed to load; the host\'s log has the cause'


def test_only_some_callers_may_approve(office):
    billing = office.client("billing")
    assert "`approved`" in refused("PERMISSION_DENIED", billing.run, "SendMoney", approved=True)
    failed("APPROVAL_REQUIRED", billing, "SendMoney")
    for name in ("staff", "shared"):
        assert office.client(name).run("SendMoney", approved=True).pins == {"text": ["done"]}


def test_the_log_names_the_caller(office):
    billing = office.client("billing")
    billing.run("SendSigned", credentials={"credentials": "billing-key"})
    with pytest.raises(RunError) as caught:
        billing.run("SendSigned", credentials={"credentials": "staff-key"})
    assert caught.value.code == "CREDENTIAL_REJECTED"
    refused("PERMISSION_DENIED", billing.run, "FireStaff")
    batch = pb.RunBatchRequest(run=request("SendNote"), inputs_json=["{}"])
    list(office.stub.RunBatch(batch, metadata=bearer("billing")))
    wanted = {"credential used", "credential refused", "permission denied"}
    wanted |= {"run ended", "batch ended"}

    def messages():
        return {line["message"] for line in office.log_lines() if line.get("caller") == "billing"}

    wait_for(lambda: wanted <= messages())
    assert "token-of" not in office.log()


def test_a_certificate_identifies_a_caller(office):
    assert names(office.client(certificate="robot")) == ["FireStaff"]
    assert names(office.client("shared", certificate="robot")) == ["FireStaff"]
    assert names(office.client("nothing", certificate="nameless")) == []
    for token, certificate, cause in [
        (None, "nameless", "no name in the client certificate"),
        ("staff", "robot", "different callers"),
        ("nobody", "robot", "missing or wrong"),
    ]:
        assert cause in refused("UNAUTHENTICATED", office.client(token, certificate).list_blocks)


def test_a_callers_token_is_rotated_without_a_restart(office):
    def is_admitted(name):
        try:
            return names(office.client(name)) == []
        except CallError:
            return False

    file = office.folder / "nothing.token"
    file.write_text("token-of-next\n")
    wait_for(lambda: is_admitted("next"))
    assert not is_admitted("nothing")
    file.write_text("token-of-nothing\n")
    wait_for(lambda: is_admitted("nothing"))


def test_files_belong_to_the_caller(office):
    billing = office.client("billing")
    uploaded = billing.put_file(b"mine", name="a.txt")
    refs = [uploaded.ref, *billing.run("Copy", {"file": uploaded}).pins["file"]]
    for other in map(office.client, ("staff", "shared")):
        for ref in refs:
            refused("NOT_FOUND", read, other, ref)
            refused("NOT_FOUND", other.delete_file, ref)
            failed("INVALID_INPUT", other, "Copy", {"file": ref})
            failed("BLOCK_FAILED", other, "ReadMedia", {"text": ref})
    assert [read(billing, ref) for ref in refs] == [b"mine", b"mine", b"new"]
    refused("NOT_FOUND", read, billing, office.client("shared").put_file(b"unowned"))
    billing.delete_file(uploaded)
    refused("NOT_FOUND", read, billing, uploaded)


def test_http_knows_the_same_callers(office):
    def call(method, path, certificate, name=None):
        tls = ssl.create_default_context(cafile=office.folder / "ca.pem")
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The tests' authority is a minimal one.
        tls.load_cert_chain(*(office.folder / f"{certificate}.{end}" for end in ("pem", "key")))
        address = office.ready["http"].rpartition("/")[2]
        with contextlib.closing(http.client.HTTPSConnection(address, context=tls)) as connection:
            connection.request(method, path, headers=dict(bearer(name) if name else ()))
            response = connection.getresponse()
            return response.status, response.read()

    listed = json.loads(call("GET", "/v1/blocks", "robot")[1])
    assert [block["name"] for block in listed["blocks"]] == ["FireStaff"]
    assert b"SendNote" not in call("GET", "/openapi.json", "robot")[1]
    assert call("GET", "/v1/blocks/SendNote", "robot")[0] == 403
    assert call("GET", "/v1/blocks", "nameless")[0] == 401
    file = "/v1/files/" + office.client("billing").put_file(b"mine").ref
    assert call("GET", file, "robot")[0] == call("DELETE", file, "robot")[0] == 404
    assert call("GET", file, "nameless", "billing") == (200, b"mine")


def test_callers_that_use_one_graph_exec_id_share_no_media(office):
    def run(name, block, text):
        context = {"graph_exec_id": "same"}
        return office.run(block, {"text": text}, context=context, metadata=bearer(name))

    run("billing", "WriteMedia", "billing")
    for name in ("staff", "shared"):
        assert "does not exist" in run(name, "ReadMedia", "note.txt").error.message
        run(name, "WriteMedia", name)
    for name in ("billing", "staff", "shared"):
        (uri,) = run(name, "ReadMedia", "note.txt").values
        assert base64.b64decode(uri.partition(",")[2]) == name.encode()


@pytest.mark.slow
def test_commands_with_a_host_of_their_own_ignore_callers(office, tmp_path):
    # The token files are missing here, as they are on an author's machine.
    (tmp_path / "host.toml").write_bytes((office.folder / "host.toml").read_bytes())
    where = ("--blocks", office.blocks, "--config", tmp_path / "host.toml")
    assert cli("run", "FireStaff", *where).stdout == 'text: "done"\n'
    assert "FireStaff" in cli("list", *where).stdout
    assert cli("show", "FireStaff", *where).returncode == 0
    for flags, cause in [("--private", "only on unix sockets"), ("--strict", "--tls-client-ca")]:
        result = cli("serve", "--listen=127.0.0.1:0", flags, *where[2:])
        assert (result.returncode, cause in result.stderr) == (2, True)
