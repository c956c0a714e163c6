"""One test for each row of the table of differences in docs/autogpt.md, named after it."""

import re
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import pytest
from pydantic import BaseModel, Field, create_model, field_validator

from blockhost import (
    APIKeyCredentials,
    Block,
    BlockCost,
    BlockCostType,
    BlockError,
    BlockInputError,
    BlockManualWebhookConfig,
    BlockOutputError,
    BlockSchemaInput,
    BlockSchemaOutput,
    ExecutionContext,
    HostScopedCredentials,
    ProviderName,
    SchemaField,
    cost,
)
from blockhost.compat import tokens
from blockhost.compat.chat_history import compress_context
from blockhost.compat.conversion import ConversionError, convert
from blockhost.compat.credentials_manager import IntegrationCredentialsManager
from blockhost.compat.database import get_database_manager_async_client
from blockhost.compat.json_text import dumps
from blockhost.compat.webhooks import update_webhook
from blockhost.sdk.errors import InvalidOutput
from blockhost.sdk.pricing import credits_for
from blockhost.sdk.values.inputs import input_reader
from blockhost.sdk.values.outputs import output_encoder
from blockhost.sdk.values.wire_schema import output_schema
from blockhost.testing import RunError, run_block
from tests.compat.test_docs import rows
from tests.discovery.harness import block, failures, find, names, write
from tests.sdk.schemas import encode
from tests.support.host import cli


def test_each_row_has_its_test():
    topics = {re.sub(r"\W+", "_", row[0].strip("`").lower()) for row in rows("Differences")}
    tests = {name.removeprefix("test_") for name in globals() if name.startswith("test_")}
    assert topics == tests - {"each_row_has_its_test"}


@cost(BlockCost(2, BlockCostType.BYTE))
class Echo(Block):
    class Input(BlockSchemaInput):
        payload: dict | None = SchemaField()
        count: int = SchemaField(default=0)
        flag: bool = SchemaField(default=False)
        pin: Literal["1234"] = SchemaField(default="1234", secret=True)

        @field_validator("count")
        @classmethod
        def lucky(cls, count):
            if count == 13:
                raise ValueError("unlucky")
            return count

    class Output(BlockSchemaOutput):
        value: Any = SchemaField()
        raw: bytes = SchemaField()

    def __init__(self, **options):
        super().__init__(input_schema=self.Input, output_schema=self.Output, **options)

    async def run(self, input_data, **kwargs):
        if input_data.count < 0:
            raise KeyError("k")
        yield "value", input_data


async def echo(instance=None, context=None, **data):
    outputs = (instance or Echo()).execute({"payload": {}, **data}, execution_context=context)
    [(_, value)] = [output async for output in outputs]
    return value


def encoded(value, pin="value"):
    return output_encoder(Echo.Output, True).encode(pin, value).decode()


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    loose = """
        from backend.sdk import BlockSchemaInput, ProviderBuilder, CredentialsMetaInput
        class Input(BlockSchemaInput):
            flag: bool
            credentials: CredentialsMetaInput = ProviderBuilder("odd").build().credentials_field()
            other_credentials: __import__("blockhost").CredentialsMetaInput
    """
    files = {
        "bad.py": "1 / 0",
        "examples/loose.py": block("Loose", before=loose, arguments="input_schema=Input"),
        **{name: block("Skipped") for name in ("a_test.py", "test/a.py", "tests/a.py")},
    }
    return find(write(tmp_path_factory.mktemp("blocks"), files))


def test_a_bad_file(catalog):
    assert (list(failures(catalog)), len(catalog.blocks)) == (["bad.py"], 1)


def test_style_rules(catalog):
    [loose] = catalog.blocks
    assert (loose.name, loose.id, loose.input_schema["required"][0]) == ("Loose", "loose", "flag")


def test_class_names(tmp_path):
    found = find(write(tmp_path, {"a.py": block("Twin", id="a"), "b.py": block("Twin", id="b")}))
    assert (names(found), list(failures(found))) == ([], ["a.py", "b.py"])


def test_output_schemas():
    class Person(BaseModel):
        first_name: str = Field(serialization_alias="firstName")

    class Output(BlockSchemaOutput):
        person: Person = SchemaField()

    assert list(output_schema(Output)["properties"]["person"]["properties"]) == ["firstName"]


def test_which_files(catalog):
    assert names(catalog) == ["Loose"]


def test_unknown_provider(catalog):
    fields = catalog.blocks[0].credential_fields
    assert [(field.providers, field.types) for field in fields] == [(["odd"], []), ([], [])]


def test_default_credentials():
    tickets = Path(__file__).with_name("sample") / "tracker"
    data = '{"title": "Jam", "credentials": {"id": "tracker-default"}}'
    # With `--validate-only`, the block cannot make its request even if this test fails.
    options = ["--blocks", tickets, "--pass-env", "TRACKER_API_KEY", "--json", "--validate-only"]
    done = cli("run", "OpenTicketBlock", data, *options, env={"TRACKER_API_KEY": "a-real-key"})
    assert "CREDENTIAL_NOT_FOUND" in done.stdout


async def test_webhook_blocks():
    hook = Echo(webhook_config=BlockManualWebhookConfig(provider="acme", webhook_type="any"))
    assert not hook.disabled
    assert (await echo(hook, payload={"a": 1})).payload == {"a": 1}
    with pytest.raises(NotImplementedError, match="AutoGPT platform"):
        await update_webhook("id")


async def test_sensitive_actions():
    with pytest.raises(BlockError, match="sensitive action"):
        await echo(
            Echo(is_sensitive_action=True), ExecutionContext(sensitive_action_safe_mode=True)
        )


async def test_input_coercion():
    value = await echo(count="5", flag="yes")
    assert (value.count, value.flag) == (5, True)
    with pytest.raises(BlockInputError, match="/count"):
        await echo(count=3.9)


async def test_unknown_inputs():
    data = {"payload": {}, "payload_#_key": 1}
    assert (await echo(**data)).payload == {}
    with pytest.raises(BlockInputError, match="Unknown input"):
        input_reader(Echo.Input).read(data)


async def test_null():
    assert (await echo(payload=None)).payload is None


async def test_input_errors():
    with pytest.raises(BlockInputError, match="unlucky") as raised:
        await echo(pin="hunter2", count=13)
    assert "hunter2" not in str(raised.value)


async def test_unforeseen_exceptions():
    with pytest.raises(BlockError, match=r"^KeyError: 'k'$"):
        await echo(count=-1)


def test_schemas():
    class Node(BaseModel):
        children: list["Node"]

    class Input(BlockSchemaInput):
        tree: Node = SchemaField()
        query: dict = SchemaField(default={"$gt": 1})

    schema = Input.jsonschema()
    assert (list(schema["$defs"]), schema["properties"]["query"]["default"]) == (
        ["Node"],
        {"$gt": 1},
    )


def test_credentials_as_values():
    key = APIKeyCredentials(provider="acme", api_key="hunter2")
    assert all('"api_key":"**********"' in text for text in (encoded(key), dumps(key)))


def test_bytes():
    assert [encoded(b"hi"), encoded(b"\xff"), encoded(b"hi", "raw")] == ['"hi"', '"/w=="', '"aGk="']


def test_undeclared_fields():
    base = create_model("User", name=str)
    stored = create_model("Stored", __base__=base, hash=str)(name="Ann", hash="x")
    assert encode(base, stored) == '{"name":"Ann"}'
    with pytest.raises(InvalidOutput, match="KeyError has no JSON form"):
        encoded(KeyError())


def test_decimal_as_an_output():
    digits = "1.000000000000000001"
    assert (encoded(Decimal(digits)), dumps(Decimal(digits))) == (digits, "1.0")


def test_nan_as_an_output():
    assert dumps(float("nan")) == "null"
    with pytest.raises(BlockOutputError):
        encoded(float("nan"))


def test_infinity_as_an_output():
    with pytest.raises(BlockOutputError):
        encoded(float("inf"))


def test_unknown_providername_member():
    assert (ProviderName.SLACK.value, ProviderName.SLACK.name) == ("slack", "SLACK")
    assert ProviderName.GITHUB is ProviderName("github")
    assert "slack" not in list(ProviderName)
    assert not hasattr(ProviderName, "slack")


async def test_credentials_manager():
    assert await IntegrationCredentialsManager().store.get_creds_by_provider("ann", "mcp") == []


async def test_key_value_store():
    class Store(Echo):
        async def run(self, input_data, **kwargs):
            client = get_database_manager_async_client()
            await client.set_execution_kv_data(user_id="a", node_exec_id="n", key="k", data=0)
            yield "value", await client.get_execution_kv_data(user_id="b", key="k")
            await client.list_library_agents()

    with pytest.raises(RunError, match="list_library_agents needs the AutoGPT platform") as raised:
        await run_block(Store, {"payload": None}, context={"user_id": "key-value"})
    assert [output.value for output in raised.value.outputs] == [0]


def test_time_limit(tmp_path):
    before = "from backend.blocks._base import DEFAULT_BLOCK_EXECUTION_TIMEOUT_SECONDS as USUAL\n"
    files = {"free.py": block("Free")}
    for name, limit in {"Limited": "USUAL", "Wrong": "'5'"}.items():
        init = f"self.execution_timeout_seconds = {limit}"
        files[f"{name}.py"] = block(name, before=before, init=init)
    catalog = find(write(tmp_path, files))
    assert [found.limits.timeout for found in catalog.blocks] == [None, 1800]
    assert "a number above 0" in failures(catalog)["Wrong.py"].message


def test_timedelta_as_an_output():
    assert (encoded(timedelta(seconds=5)), dumps(timedelta(seconds=5))) == ('"PT5S"', "5.0")


def test_json_dumps():
    assert dumps({1: 2**70, "_sample": 1}) == f'{{"1":{2**70},"_sample":1}}'


def test_convert():
    assert convert([str(2**70 + 1)] * 3, tuple[int, ...]) == (2**70 + 1,) * 3
    for value in ("many", [1, 2]):
        with pytest.raises(ConversionError):
            convert(value, int)


async def test_compress_context(monkeypatch):
    monkeypatch.setattr(tokens, "_encoding", lambda model: None)
    history = [{"role": "user", "content": "word " * 50}] * 40
    result = await compress_context(history, 500, client=object(), reserve=0)
    assert (result.messages_summarized, result.messages_dropped) == (0, 33)


def test_host_scoped_credentials():
    def matches(host, url):
        return HostScopedCredentials(provider="http", host=host).matches_url(url)

    assert not matches("a.example", "http://a.example")
    assert matches("http://a.example", "http://a.example")
    assert matches("localhost", "http://localhost")


def test_prices():
    assert credits_for(Echo(), {}, input_size=10, wall_time=0, stats=None, token_rates={}) == 20
