import asyncio
import contextvars
import threading
from enum import StrEnum

import pytest
from pydantic import BaseModel

from blockhost import (
    BlockCategory,
    BlockExecutionError,
    BlockInputError,
    BlockManualWebhookConfig,
    BlockOutputError,
    BlockType,
    BlockUnknownError,
    BlockWebhookConfig,
    ContributorDetails,
    CredentialsField,
    CredentialsMetaInput,
    ExecutionContext,
    NodeExecutionStats,
    SchemaField,
)
from blockhost.sdk.calling import open_run
from blockhost.sdk.values.outputs import error_text
from blockhost.testing import RunError, run_block
from tests.sdk.schemas import block_of, collect, inputs, outputs

NUMBERS = {"input_schema": inputs(n=int), "output_schema": outputs(n=int, many=list[int])}
REFERENCE = (CredentialsMetaInput, CredentialsField())


def yielding(*steps, **arguments):
    async def run(self, input_data, **kwargs):
        for step in steps:
            if isinstance(step, BaseException):
                raise step
            yield step

    return block_of(run, **{**NUMBERS, **arguments})


async def keywords(self, input_data, **kwargs):
    yield "keywords", kwargs


def test_a_block_describes_itself():
    block = yielding(categories={BlockCategory.TEXT}, contributors=[ContributorDetails(name="A")])
    assert block.to_dict() == {
        "id": "sample-id",
        "name": "SampleBlock",
        "inputSchema": block.input_schema.jsonschema(),
        "outputSchema": block.output_schema.jsonschema(),
        "description": "",
        "categories": [{"category": "TEXT", "description": BlockCategory.TEXT.value}],
        "contributors": [{"name": "A"}],
        "staticOutput": False,
        "uiType": "Standard",
    }
    assert block.get_info().model_dump() == {**block.to_dict(), "costs": []}
    assert (len(BlockCategory), len(BlockType)) == (19, 11)


def test_stats_are_built_on_first_use_and_add_up():
    block = yielding()
    assert "execution_stats" not in vars(block)
    first = NodeExecutionStats(input_token_count=1, provider_cost=0.5, cleared_inputs={"a": []})
    block.merge_stats(first)
    block.merge_stats(NodeExecutionStats(provider_cost_type="items", mine=1, error="e"))
    total = block.merge_stats(first.model_copy(update={"cleared_inputs": {"b": []}}))
    assert total is block.execution_stats
    assert total.model_dump(exclude_defaults=True) == {
        "input_token_count": 2,
        "provider_cost": 1.0,
        "provider_cost_type": "items",
        "cleared_inputs": {"a": [], "b": []},
        "error": "e",
    }
    assert yielding().execution_stats == NodeExecutionStats()


async def test_execute_ignores_unknown_keys_and_passes_the_original_values_on():
    block = yielding(("many", (1, 2)), ("many", (n for n in [3])))
    assert await collect(block.execute({"n": "1", "other": 2})) == [("many", (1, 2)), ("many", [3])]


@pytest.mark.parametrize(
    ("step", "kind", "message"),
    [
        (("error", "no luck"), BlockExecutionError, "^no luck$"),
        (("error", ""), BlockExecutionError, "without a message"),
        (("other", 1), BlockExecutionError, "no such pin"),
        (("n", "1"), BlockOutputError, "expected integer"),
        (ValueError("bad"), BlockExecutionError, "^bad$"),
        (KeyError("k"), BlockUnknownError, "^KeyError: 'k'$"),
        (BlockInputError("mine"), BlockInputError, "^mine$"),
    ],
)
async def test_failures_come_after_earlier_outputs_and_name_the_block(step, kind, message):
    pairs = yielding(("n", 1), step).execute({"n": 1})
    assert await anext(pairs) == ("n", 1)
    with pytest.raises(kind, match=message) as caught:
        await anext(pairs)
    assert (caught.value.block_name, caught.value.block_id) == ("SampleBlock", "sample-id")


@pytest.mark.parametrize(
    ("step", "kind", "code"),
    [
        (("error", {"why": "no luck"}), BlockExecutionError, "BLOCK_FAILED"),
        (ValueError(" bad "), BlockExecutionError, "BLOCK_FAILED"),
        (KeyError("k"), BlockUnknownError, "BLOCK_EXCEPTION"),
        (ExceptionGroup("two", [OSError("a"), KeyError(1)]), BlockUnknownError, "BLOCK_EXCEPTION"),
        (("other", 1), BlockOutputError, "INVALID_OUTPUT"),
        (("many", [1, "2"]), BlockOutputError, "INVALID_OUTPUT"),
        ((1, 1), BlockOutputError, "INVALID_OUTPUT"),
    ],
)
async def test_execute_and_the_engine_judge_a_run_alike(step, kind, code):
    block = yielding(step)
    with pytest.raises(kind) as direct:
        await collect(block.execute({"n": 1}))
    with pytest.raises(RunError) as hosted:
        await run_block(block, {"n": 1})
    assert (hosted.value.code, hosted.value.message) == (code, str(direct.value))


async def test_bad_input_and_cancellation():
    with pytest.raises(BlockInputError, match="/n"):
        await collect(yielding().execute({}))
    with pytest.raises(asyncio.CancelledError):
        await collect(yielding(asyncio.CancelledError()).execute({"n": 1}))


async def test_only_standard_blocks_are_checked():
    pair = ("other", object())
    assert await collect(yielding(pair, block_type=BlockType.AI).execute({"n": 1})) == [pair]


async def test_run_once():
    block = yielding(("many", []), ("n", "unchecked"), ("error", "no luck"))
    assert await block.run_once(None, "n") == "unchecked"
    with pytest.raises(ValueError, match="nothing on 'other': no luck"):
        await block.run_once(None, "other")


async def test_safe_mode_never_lets_a_sensitive_action_run_unreviewed():
    block = yielding(("n", 1), is_sensitive_action=True)
    assert await collect(block.execute({"n": 1})) == [("n", 1)]
    context = ExecutionContext(sensitive_action_safe_mode=True)
    with pytest.raises(BlockExecutionError, match="sensitive"):
        await collect(block.execute({"n": 1}, execution_context=context))


async def test_only_a_dry_run_may_lack_a_reference():
    block = yielding(("n", 1), input_schema=inputs(credentials=REFERENCE))
    dry = ExecutionContext(dry_run=True, unknown="ignored")
    assert await collect(block.execute({}, execution_context=dry)) == [("n", 1)]
    with pytest.raises(BlockInputError):
        await collect(block.execute({}))


async def test_an_automatic_credential_must_be_passed_or_named():
    field = SchemaField(json_schema_extra={"auto_credentials": {"kwarg_name": "drive"}})
    block = block_of(keywords, input_schema=inputs(file=(dict, field)), block_type=BlockType.AI)
    assert await collect(block.execute({"file": {}}, drive=1)) == [("keywords", {"drive": 1})]
    named = {"file": {"_credentials_id": None}}
    assert await collect(block.execute(named)) == [("keywords", {"drive": None})]
    with pytest.raises(BlockExecutionError, match="_credentials_id"):
        await collect(block.execute({"file": {}}))


async def test_an_older_block_gets_its_user_context():
    async def run(self, input_data, *, user_context, **kwargs):
        yield "zone", user_context.timezone

    context = {"execution_context": ExecutionContext(user_timezone="Asia/Tokyo")}
    assert await collect(open_run(block_of(run), None, context)) == [("zone", "Asia/Tokyo")]


def test_a_misshapen_run_gets_a_hint():
    async def returns(self, input_data, **kwargs):
        return 1

    async def narrow(self, input_data):
        yield "n", 1

    with pytest.raises(TypeError, match="must yield"):
        open_run(block_of(returns), None, {})
    with pytest.raises(TypeError, match=r"Add \*\*kwargs"):
        open_run(block_of(narrow), None, {"user_id": "u"})


def test_the_hint_about_kwargs_is_only_for_the_signature_of_run():
    def run(self, input_data, **kwargs):
        return (lambda: None)(**kwargs)

    with pytest.raises(TypeError, match=r"unexpected keyword argument 'user_id'$"):
        open_run(block_of(run), None, {"user_id": "u"})


async def test_a_synchronous_run_keeps_one_thread_and_the_callers_context():
    label = contextvars.ContextVar("label")
    label.set("mine")

    def run(self, input_data, **kwargs):
        yield threading.current_thread(), label.get()
        yield threading.current_thread(), asyncio.run(asyncio.sleep(0, "own loop"))
        raise SystemExit(3)

    pairs = open_run(block_of(run), None, {})
    (first, a), (second, b) = await anext(pairs), await anext(pairs)
    assert first is second is not threading.current_thread()
    assert (a, b) == ("mine", "own loop")
    with pytest.raises(SystemExit):
        await anext(pairs)
    first.join(30)
    assert not first.is_alive()


async def test_cancelling_a_synchronous_run_waits_for_its_step_and_its_finally():
    entered, release, events = threading.Event(), threading.Event(), []

    def run(self, input_data, **kwargs):
        try:
            entered.set()
            release.wait(30)
            yield "n", 1
            events.append("went on")
        finally:
            events.append("finally")

    task = asyncio.create_task(collect(open_run(block_of(run), None, {})))
    await asyncio.to_thread(entered.wait, 30)
    task.cancel()
    await asyncio.sleep(0.01)
    assert not task.done()
    release.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert events == ["finally"]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"code": 1}, '{"code": 1}'),
        (OSError("x"), "x"),
        (OSError(), "OSError"),
        ("\ud800", r"\ud800"),
    ],
    ids=ascii,
)
def test_error_text(value, text):
    assert error_text(value) == text


class Events(BaseModel):
    opened: bool = False
    closed: bool = False


def webhook(kind=BlockWebhookConfig, **fields):
    config = kind(
        provider="acme",
        webhook_type=StrEnum("Kind", ["REPO"]).REPO,
        resource_format="{repo}",
        event_filter_input="events",
        event_format="issue.{event}",
    )
    return yielding(input_schema=inputs(**fields), webhook_config=config)


def test_a_webhook_block_is_enabled_with_no_public_url(monkeypatch):
    monkeypatch.delenv("PLATFORM_BASE_URL", raising=False)
    block = webhook(credentials=REFERENCE, events=Events, payload=dict)
    assert (block.block_type, block.disabled) == (BlockType.WEBHOOK, False)
    manual = webhook(BlockManualWebhookConfig, events=Events, payload=dict)
    assert manual.block_type is BlockType.WEBHOOK_MANUAL

    chosen = {"events": {"opened": True, "closed": False}}
    assert block.is_triggered_by_event_type(chosen, "issue.opened")
    assert not block.is_triggered_by_event_type(chosen, "issue.closed")
    with pytest.raises(ValueError, match="empty"):
        block.is_triggered_by_event_type({}, "issue.opened")
    with pytest.raises(TypeError, match="not a webhook"):
        yielding().is_triggered_by_event_type(chosen, "issue.opened")


@pytest.mark.parametrize(
    ("fields", "error", "hint"),
    [
        ({}, TypeError, "one credentials field"),
        ({"credentials": REFERENCE, "b_credentials": REFERENCE}, ValueError, "one credentials"),
        ({"credentials": REFERENCE}, NotImplementedError, "only bool"),
        ({"credentials": REFERENCE, "events": ContributorDetails}, NotImplementedError, "bool"),
        ({"credentials": REFERENCE, "events": Events}, TypeError, "payload"),
    ],
)
def test_webhook_rules(fields, error, hint):
    with pytest.raises(error, match=hint):
        webhook(**fields)
