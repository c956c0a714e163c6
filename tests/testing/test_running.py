import asyncio
from datetime import date
from typing import Literal

import pytest

from blockhost import (
    APIKeyCredentials,
    BlockSchemaInput,
    CredentialsField,
    CredentialsMetaInput,
    OAuth2Credentials,
)
from blockhost.testing import RunError, run_block, run_block_sync
from tests.testing.kit import Echo

KEY = APIKeyCredentials(provider="acme", api_key="a-long-secret")


async def error_of(*arguments, **options):
    with pytest.raises(RunError) as caught:
        await run_block(*arguments, **options)
    return caught.value


def test_outputs_come_raw_and_as_json():
    day = date(2030, 1, 2)
    result = run_block_sync(Echo, {"value": day})
    assert result.pairs == [("value", day)]
    assert result.pins == {"value": [day]}
    assert result.outputs[0].json == '"2030-01-02"'
    assert result.usage.output_count == 1


async def test_json_text_is_read_as_the_host_reads_it():
    result = await run_block(Echo(), '{"value": [9007199254740993, 1.0]}')
    assert result.outputs[0].json == "[9007199254740993,1.0]"
    assert (await error_of(Echo, '{"value": NaN}')).code == "INVALID_INPUT"


async def test_an_unknown_key_is_refused_before_the_block_starts():
    error = await error_of(Echo, {"valeu": 1})
    assert (error.code, error.block_started) == ("INVALID_INPUT", False)
    assert [path for path, _ in error.violations] == ["/valeu"]


@pytest.mark.parametrize(
    ("raised", "code"),
    [
        (ValueError("no"), "BLOCK_FAILED"),
        (KeyError("k"), "BLOCK_EXCEPTION"),
        (SystemExit(3), "BLOCK_EXCEPTION"),
        (asyncio.CancelledError(), "BLOCK_EXCEPTION"),
    ],
)
async def test_a_failure_has_the_code_the_cause_and_the_earlier_outputs(raised, code):
    class Raising(Echo):
        async def run(self, input_data, **kwargs):
            yield "number", 1
            raise raised

    error = await error_of(Raising)
    assert (error.code, error.__cause__, error.block_started) == (code, raised, True)
    assert [output.value for output in error.outputs] == [1]


async def test_a_sensitive_action_needs_approval():
    assert (await error_of(Echo(is_sensitive_action=True))).code == "APPROVAL_REQUIRED"
    assert (await run_block(Echo(is_sensitive_action=True), approved=True)).outputs


class Leaking(Echo):
    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput[Literal["acme"], Literal["api_key", "oauth2"]] = (
            CredentialsField({"write"})
        )

    async def run(self, input_data, *, credentials, **kwargs):
        yield "value", credentials.auth_header()


async def test_a_credential_is_passed_and_redacted():
    (output,) = (await run_block(Leaking, credentials=KEY)).outputs
    assert output.value == "Bearer a-long-secret"
    assert (output.json, output.redacted) == ('"Bearer [REDACTED]"', True)


@pytest.mark.parametrize(
    ("credentials", "code"),
    [
        (None, "INVALID_INPUT"),
        ({"other": KEY}, "INVALID_INPUT"),
        (APIKeyCredentials(provider="rival", api_key="k"), "CREDENTIAL_REJECTED"),
        (OAuth2Credentials(provider="acme", access_token="t", scopes=[]), "CREDENTIAL_REJECTED"),
    ],
)
async def test_a_credential_must_fit(credentials, code):
    assert (await error_of(Leaking, credentials=credentials)).code == code


class Greeting(Echo):
    async def look_up(self, user):
        raise NotImplementedError

    async def run(self, input_data, *, user_id, execution_context, **kwargs):
        yield "value", [await self.look_up(user_id), execution_context.user_timezone]


async def test_context_and_mocks_reach_the_block():
    context = {"user_id": "ada", "user_timezone": "Asia/Tokyo"}
    result = await run_block(Greeting, context=context, mocks={"look_up": str.title})
    assert result.pins["value"] == [["Ada", "Asia/Tokyo"]]


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({"mocks": {"lookup": print}}, 'did you mean "look_up"'),
        ({"context": {"user": "ada"}}, "user_id"),
        ({"aproved": True}, "approved"),
        ({"credentials": KEY}, "takes no credentials"),
    ],
)
async def test_a_mistake_in_the_test_is_not_a_run_error(options, shown):
    with pytest.raises(TypeError, match=shown):
        await run_block(Greeting, **options)


async def test_the_sync_form_says_what_to_use_in_async_code():
    with pytest.raises(RuntimeError, match="await run_block"):
        run_block_sync(Echo)


class Waiting(Echo):
    cleaned = False

    def __init__(self):
        super().__init__()
        self.waiting = asyncio.Event()

    async def run(self, input_data, **kwargs):
        try:
            yield "number", 1
            self.waiting.set()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            self.cleaned = True


async def test_cancelling_runs_finally():
    block = Waiting()
    task = asyncio.create_task(run_block(block))
    await block.waiting.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert block.cleaned


async def test_a_timeout_runs_finally():
    block = Waiting()
    error = await error_of(block, timeout=0.01)
    assert (error.code, len(error.outputs), block.cleaned) == ("TIMEOUT", 1, True)
