"""The fixture that the page offers holds no secret, and never keeps a block from loading."""

import json
from datetime import date
from decimal import Decimal
from typing import Any

import pytest
from pydantic import BaseModel, SecretStr

from blockhost import (
    APIKeyCredentials,
    Block,
    BlockSchemaInput,
    CredentialsField,
    CredentialsMetaInput,
    File,
    SchemaField,
)
from blockhost.discovery.describe import describe

KEY = APIKeyCredentials(id="test", provider="mail", api_key=SecretStr("key-of-the-test"))


class Login(BaseModel):
    user: str
    password: SecretStr


def described(test_input):
    class SampleBlock(Block):
        class Input(BlockSchemaInput):
            credentials: CredentialsMetaInput = CredentialsField()
            pin: int = SchemaField(0, secret=True)
            logins: list[Login] = SchemaField(default_factory=list)
            value: Any = SchemaField(None)

        def __init__(self):
            super().__init__(
                id="sample", input_schema=self.Input, test_input=test_input, test_credentials=KEY
            )

        async def run(self, input_data, **kwargs):
            yield "error", "never run"

    return describe(SampleBlock, "sample", "sample.py", 1)


def test_credentials_and_secrets_are_left_out():
    data = {
        "credentials": {"id": "test", "provider": "mail", "type": "api_key"},
        "pin": 1234,
        "logins": [{"user": "ada", "password": "first"}, Login(user="bob", password="second")],
        "value": {"url": "/?key=key-of-the-test", "_credentials_id": "test", "page": 2},
    }
    assert json.loads(described(data).fixture_inputs) == [
        {"logins": [{"user": "ada"}, {"user": "bob"}], "value": {"page": 2}}
    ]


def test_values_take_the_form_that_a_caller_sends():
    values = [2**70, Decimal("0.10000000000000000001"), date(2030, 1, 2), b"hi"]
    inputs = [{"value": values}, {"value": File.from_bytes(b"local")}]
    assert described(inputs).fixture_inputs == (
        '[{"value":[1180591620717411303424,0.10000000000000000001,"2030-01-02","aGk="]},{}]'
    )


@pytest.mark.parametrize("test_input", [None, "text", [1], {"value": "x" * (5 << 20)}])
def test_a_block_loads_whatever_its_fixture_is(test_input):
    description = described(test_input)
    assert description.fixture_inputs == "[]"
    assert description.schema_digest == described({"value": 1}).schema_digest
