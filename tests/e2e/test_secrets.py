"""Credentials from the vault: who gets them, and where they never show."""

import base64
import json
from urllib.parse import quote, quote_plus

import psutil
import pytest

from blockhost.v1 import blockhost_pb2 as pb
from tests.support.host import Host, Result, frames_of, request, wait_for
from tests.support.probes import BLOCKS, lines, refusal, workers, zygote
from tests.vault.kit import Vault

CANARY = 'canary/Zq81 "x+y\\é&77tail'
SPELLINGS = [
    CANARY,
    "Zq81",
    "77tail",
    quote(CANARY),
    quote_plus(CANARY),
    base64.b64encode(f"user:{CANARY}".encode()).decode(),
]
RUN = "/blockhost.v1.BlockService/Run"
UNUSED = "never-given-to-any-run"


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    vault = Vault(tmp_path_factory.mktemp("vault"))
    vault.set("canary", CANARY)
    vault.set("unused", UNUSED)
    vault.set("only-echo", "a-long-enough-key", "api_key", "--allow-block", "Echo")
    vault.set("only-chooser", "a-long-enough-key", "api_key", "--allow-block", "Chooser")
    vault.set("expired", {"api_key": "a-long-enough-key", "expires_at": 1000})
    vault.set("full", {"access_token": "a-long-token", "scopes": ["read", "write"]}, "oauth2")
    vault.set("reader", {"access_token": "a-long-token", "scopes": ["read"]}, "oauth2")
    vault.set("site", {"host": "*.example.com", "headers": {"X-Key": "k" * 9}}, "host_scoped")
    return vault


@pytest.fixture(scope="module")
def host(vault):
    with Host(BLOCKS, *vault.flags, "--log-level", "debug") as started:
        yield started


def use(host, block, credential, data=None, field="credentials", **fields):
    return host.run(block, data, credentials={field: credential}, **fields)


def log_of(host, result):
    def ended():
        found = [line for line in host.log_lines() if line.get("run_id") == result.run_id]
        return found if any("outcome" in line for line in found) else None

    return wait_for(ended)


@pytest.mark.parametrize(
    ("ending", "code"),
    [("raise", "BLOCK_EXCEPTION"), ("error", "BLOCK_FAILED"), ("crash", "WORKER_LOST")],
)
def test_a_canary_shows_nowhere(host, ending, code):
    fields = {"credentials": {"credentials": "canary"}, "log_level": "LOG_LEVEL_DEBUG"}
    call = host.start("Leak", {"value": ending}, **fields)
    responses = list(call)
    result = Result.of(frame for response in responses for frame in response.frames)
    assert result.code == code
    assert "[REDACTED]" in result.error.message
    hidden = {"deep": [{"[REDACTED]": "<[REDACTED]>"}], "header": "Basic [REDACTED]", "number": 1.0}
    assert result.values[0] == hidden
    outputs = [frame.output for frame in result.frames if frame.HasField("output")]
    assert outputs[0].value_json.endswith('"number":1.0}')
    assert (outputs[0].redacted, outputs[2].redacted) == (True, False)
    assert [log.message for log in result.logs].count("split [REDACTED]") == 2
    log_of(host, result)
    wait_for(lambda: "raw [REDACTED]" in host.log())
    wire = b"".join(response.SerializeToString() for response in responses).decode(errors="replace")
    everything = wire + str(call.trailing_metadata()) + host.log()
    assert [spelling for spelling in [*SPELLINGS, CANARY[:9]] if spelling in everything] == []


def test_a_secret_input_is_masked_in_errors_and_logs_only(host):
    result = host.run("Pin", {"pin": "s3cr3t"}, log_level="LOG_LEVEL_INFO")
    assert result.values == ["s3cr3t"]
    assert result.error.message == "RuntimeError: wrong pin [REDACTED]"
    assert result.logs[0].message == "the pin is [REDACTED]"
    refused = host.run("Pin", {"pin": "s3cr3t" * 10})
    assert refused.code == "INVALID_INPUT"
    log_of(host, refused)
    assert "s3cr3t" not in str(refused.error) + host.log()


def test_secret_inputs_stay_out_of_text_that_no_run_owns():
    pem = "\n".join(f"CANARY{n:058}" for n in range(26))
    inputs = [json.dumps({"key": key}) for key in [pem, *(f"CANARY-{n}" for n in range(100))]]
    with Host(BLOCKS, "--workers", 1, "--max-workers", 1) as host:
        list(host.stub.RunBatch(pb.RunBatchRequest(run={"block": "Sloppy"}, inputs_json=inputs)))
        for key in ("CANARY-a", "CANARY-b"):
            host.run("Sloppy", {"key": key, "value": "thread"})
        wait_for(lambda: (host.log().count("pumped"), host.log().count("echoed")) == (2, 101))
    assert "CANARY" not in host.log()


def test_one_callers_secret_input_does_not_garble_anothers_log(host):
    host.run("Pin", {"pin": "printed"})
    assert host.run("Talk", {"value": 1}, log_level="LOG_LEVEL_INFO").logs[0].message == "printed 1"


def test_a_secret_that_a_block_kept_does_not_reach_a_later_caller(host):
    use(host, "Keeps", "canary")
    assert use(host, "Keeps", "unused").error.message == "the first key was [REDACTED]"


def test_the_reference_is_filled_in_whichever_way_it_is_given(host):
    lying = {"credentials": {"id": "full", "provider": "other", "type": "api_key"}}
    reference = {"id": "full", "title": None, "provider": "acme", "type": "oauth2"}
    for result in (use(host, "Scoped", "full"), host.run("Scoped", lying)):
        assert result.values == [[reference, "OAuth2Credentials"]]
    assert use(host, "Scoped", "full", lying).code == "DONE"


@pytest.mark.parametrize(
    ("block", "credential", "data", "code", "text"),
    [
        ("Scoped", "nobody", {}, "CREDENTIAL_NOT_FOUND", "blockhost vault set nobody"),
        ("Scoped", "canary", {}, "CREDENTIAL_REJECTED", 'type is "api_key"'),
        ("Scoped", "reader", {}, "CREDENTIAL_REJECTED", "lacks the scopes write"),
        ("Chooser", "canary", {"model": "z-1"}, "CREDENTIAL_REJECTED", 'needs "zeta"'),
        ("Chooser", "only-echo", {}, "CREDENTIAL_REJECTED", "not allowed"),
        ("Chooser", "expired", {}, "CREDENTIAL_EXPIRED", "expired"),
    ],
)
def test_a_refusal_comes_before_the_block_and_is_audited(
    host, journal, block, credential, data, code, text
):
    result = use(host, block, credential, {**data, "journal": journal})
    assert (result.code, result.error.block_started) == (code, False)
    assert text in result.error.message
    assert lines(journal) == []
    (audit,) = [line for line in log_of(host, result) if "event" in line]
    assert (audit["event"], audit["credential"]) == ("credential_refused", credential)
    assert (audit["code"], audit["block"]) == (code, block)


def test_a_large_input_may_name_its_credential_and_must_be_utf_8(host):
    data = {"value": "é" * 300_000, "credentials": {"id": "canary"}}
    message = request("Chooser", json.dumps(data, ensure_ascii=False)).SerializeToString()
    run = host.channel.unary_stream(RUN, response_deserializer=pb.RunResponse.FromString)
    assert Result.of(frames_of(run(message))).values == ["acme"]
    broken = message.replace("é".encode(), b"\xff\xff", 1)
    assert Result.of(frames_of(run(broken))).code == "INVALID_INPUT"


def test_a_use_is_audited(host):
    result = use(host, "Chooser", "only-chooser", context={"user_id": "u1"})
    assert result.values == ["acme"]
    (audit,) = [line for line in log_of(host, result) if "event" in line]
    assert (audit["event"], audit["credential"]) == ("credential_used", "only-chooser")
    assert audit["user_id"] == "u1"


@pytest.mark.parametrize(
    ("data", "given", "path"),
    [
        ({}, {}, "/credentials"),
        ({"credentials": {}}, {}, "/credentials"),
        ({"credentials": "canary"}, {}, "/credentials"),
        ({"credentials": {"id": 5}}, {}, "/credentials"),
        ({"credentials": {"id": "unused"}}, {"credentials": "canary"}, "/credentials"),
        ({}, {"credentails": "canary"}, "/credentails"),
        ({"model": "unheard-of"}, {"credentials": "canary"}, "/model"),
        ('{"\\u0063redentials": {"id": "unused"}}', {"credentials": "canary"}, "/credentials"),
        ("[]", {"credentials": "canary"}, ""),
        ('{"value": NaN}', {"credentials": "canary"}, ""),
    ],
)
def test_a_bad_reference_is_invalid_input(host, data, given, path):
    result = host.run("Chooser", data, credentials=given)
    assert result.code == "INVALID_INPUT"
    assert [violation.path for violation in result.error.violations] == [path]


def test_an_optional_credential_may_be_absent_but_not_unknown(host):
    assert host.run("Optionally", {"spare_credentials": {}}).values == [False]
    assert (
        use(host, "Optionally", "nobody", field="spare_credentials").code == "CREDENTIAL_NOT_FOUND"
    )


def test_a_host_scoped_credential_is_only_for_its_host(host):
    def at(url):
        return use(host, "Optionally", "site", {"url": url}, field="spare_credentials")

    assert at("https://api.example.com/x").values == [True]
    assert at("https://example.org/?api.example.com").code == "CREDENTIAL_REJECTED"


def test_an_automatic_credential_is_named_inside_its_input(host):
    assert host.run("Picker", {"file": {"_credentials_id": "reader"}}).values == ["reader"]
    assert use(host, "Picker", "full", {"file": {}}).values == ["full"]
    assert host.run("Picker", {"file": {"_credentials_id": "canary"}}).code == "CREDENTIAL_REJECTED"
    assert host.run("Picker", {"file": {}}).code == "INVALID_INPUT"


def test_credentials_are_listed_without_secrets(host):
    def listed(**fields):
        return host.stub.ListCredentials(pb.ListCredentialsRequest(**fields))

    first = listed(page_size=5)
    rest = listed(page_token=first.next_page_token)
    ids = [info.id for info in [*first.credentials, *rest.credentials]]
    assert (ids, len(ids), rest.next_page_token) == (sorted(ids), 8, "")
    assert "Zq81" not in str(first)
    assert list(listed(block="Scoped").credentials) == [
        pb.CredentialInfo(id="full", provider="acme", type="oauth2", scopes=["read", "write"])
    ]
    assert refusal(lambda: listed(block="Nobody"))[0] == "NOT_FOUND"
    blocks_token = host.stub.ListBlocks(pb.ListBlocksRequest(page_size=1)).next_page_token
    assert refusal(lambda: listed(page_token=blocks_token))[0] == "INVALID_ARGUMENT"


def holds(process, text):
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        for region in process.memory_maps(grouped=False):
            if region.perms.startswith("rw"):
                start, end = (int(address, 16) for address in region.addr.split("-"))
                memory.seek(start)
                if text.encode() in memory.read(end - start):
                    return True
    return False


def test_workers_hold_neither_the_key_nor_other_credentials_nor_the_hosts_variables(vault):
    key = vault.key.read_text().split()[-1]
    variables = {"BLOCKHOST_KEY": key, "APP_ONE": "1", "APP_TWO": "2", "OTHER": "3", "TZ": "UTC"}
    flags = ("--vault", vault.path, "--pass-env", "APP_*", "--pass-env", "BLOCKHOST_*")
    with Host(BLOCKS, *flags, env=variables) as host:
        assert use(host, "Chooser", "canary").code == "DONE"
        (facts,) = host.run("Introspect").values
        assert set(variables) & set(facts["env"]) == {"APP_ONE", "APP_TWO", "TZ"}
        assert key not in json.dumps(facts)
        assert holds(psutil.Process(host.pid), UNUSED)
        for process in [zygote(host), *workers(host)]:
            assert not holds(process, UNUSED)
            assert not holds(process, key)
