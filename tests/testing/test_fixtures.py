import asyncio
import itertools
import uuid
from datetime import UTC, date, datetime
from functools import cached_property

import pytest

from blockhost import (
    APIKeyCredentials,
    BlockSchemaInput,
    CredentialsField,
    CredentialsMetaInput,
    SchemaField,
)
from blockhost.fixtures.running import run_fixture
from blockhost.testing import FixtureFailed, execute_block_test
from tests.sdk.schemas import block_of, outputs
from tests.testing.kit import Echo

KEY = APIKeyCredentials(provider="acme", api_key="first")
OTHER_KEY = APIKeyCredentials(provider="acme", api_key="second")


async def failure(block):
    with pytest.raises(FixtureFailed) as caught:
        await execute_block_test(block)
    return str(caught.value)


def echoing(value, expected, **arguments):
    return Echo(test_input={"value": value}, test_output=("value", expected), **arguments)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1, 1.0),
        (date(2030, 1, 2), date(2030, 1, 2)),
        ((1, 2), (1, 2)),
        ("text", str),
        ("text", int | str),
        ("text", lambda value: value.startswith("t")),
    ],
)
async def test_a_raw_value_matches_a_literal_a_class_or_a_check(value, expected):
    assert await execute_block_test(echoing(value, expected)) is True


async def always(value):
    return False


@pytest.mark.parametrize(
    ("value", "expected", "shown"),
    [
        (date(2030, 1, 2), "2030-01-02", "got       'value', datetime.date(2030, 1, 2)"),
        ("5", int, "expected  'value', an instance of int"),
        (5, lambda value: value > 9, "expected  'value', lambda value: value > 9"),
        (5, lambda value: value.upper(), "the check raised AttributeError"),
        (5, always, "a check cannot be async"),
    ],
)
async def test_a_mismatch_shows_both_sides(value, expected, shown):
    assert shown in await failure(echoing(value, expected))


async def test_large_values_are_shown_as_a_diff():
    rows = [{"row": number, "text": "x" * 40} for number in range(5000)]
    changed = [*rows[:4000], {"row": -1}, *rows[4001:]]
    lines = (await failure(echoing(changed, rows))).splitlines()
    assert [line.split()[:3] for line in lines if line.strip()[0] in "+-"] == [
        ["-", "{'row':", "4000,"],
        ["+", "{'row':", "-1},"],
    ]
    assert len(lines) < 10


async def test_the_pin_is_compared_like_a_value():
    assert await execute_block_test(Echo(test_input={}, test_output=(str, "default")))
    assert "'number'" in await failure(Echo(test_input={}, test_output=("number", "default")))


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"test_input": {"value": 1}},
        {"test_input": {"value": 1}, "test_output": []},
        {"test_input": [], "test_output": ("value", 1)},
    ],
)
async def test_half_a_fixture_is_not_run(parts):
    assert await execute_block_test(Echo(**parts)) is False


async def test_too_many_and_too_few_outputs_fail():
    one, two = [("value", "default")], [("value", "default")] * 2
    assert "output 2 is missing" in await failure(Echo(test_input={}, test_output=two))
    assert "output 2 was not expected" in await failure(Echo(test_input=[{}, {}], test_output=one))


async def test_an_endless_block_is_stopped():
    class Endless(Echo):
        async def run(self, input_data, **kwargs):
            for number in itertools.count():
                yield "number", number

    assert "stopped after" in await failure(Endless(test_input={}, test_output=("number", 0)))


async def test_inputs_share_an_instance_and_a_context():
    seen = []

    class Counter(Echo):
        count = 0

        async def run(self, input_data, **kwargs):
            self.count += 1
            seen.append(kwargs)
            yield "number", self.count

    outputs = (("number", 1), ("number", 2))
    gated = {"disabled": True, "is_sensitive_action": True}
    block = Counter(test_input=[{}, {"unknown": 1}], test_output=outputs, **gated)
    assert await execute_block_test(block)
    assert seen[0] == seen[1]
    context = seen[0].pop("execution_context")
    assert context.model_dump(include=set(seen[0])) == seen[0]
    assert seen[0].pop("graph_version") == 1
    assert len({uuid.UUID(value) for value in seen[0].values()}) == 5


async def test_values_are_judged_when_yielded_and_generators_are_not_used_up():
    class Changing(Echo):
        async def run(self, input_data, **kwargs):
            items = [1]
            yield "value", items
            items.append(2)
            yield "value", (date(2030, 1, day) for day in items)

    expected = [("value", [1]), ("value", lambda days: [day.day for day in days] == [1, 2])]
    assert await execute_block_test(Changing(test_input={}, test_output=expected))


@pytest.mark.parametrize(
    ("pair", "shown"),
    [(("error", "no"), "BLOCK_FAILED: no"), (("number", "1"), "INVALID_OUTPUT")],
)
async def test_what_the_host_refuses_cannot_be_expected(pair, shown):
    class Yielding(Echo):
        async def run(self, input_data, **kwargs):
            yield pair

    assert shown in await failure(Yielding(test_input={}, test_output=pair))


@pytest.mark.parametrize(
    "wrong",
    [{"test_input": "text"}, {"test_output": {"value": 1}}, {"test_mock": ["fetch"]}],
)
async def test_a_malformed_part_is_named(wrong):
    parts = {"test_input": {}, "test_output": ("value", 1)} | wrong
    assert f"{next(iter(wrong))} must be" in (await run_fixture(Echo(**parts))).message


class Fetching(Echo):
    limit = 1
    ran = False

    async def _fetch_page(self, url): ...

    @staticmethod
    async def count(text): ...

    def parse(self, text): ...

    async def stream(self):
        yield

    @cached_property
    def client(self):
        raise AssertionError("the real client was built")

    async def run(self, input_data, **kwargs):
        self.ran = True
        page = self.parse(await self._fetch_page("url"))
        items = [item async for item in self.stream()]
        yield "value", [page, await self.count(page), items, self.limit, self.client]


async def items():
    yield 1


async def fetch(url):
    return f"<{url}>"


MOCKS = {
    "_fetch_page": lambda url: f"<{url}>",
    "count": lambda *args, **kwargs: 3,
    "parse": str.upper,
    "stream": lambda: [1],
    "limit": 9,
    "client": "client",
}


def fetching(mocks):
    expected = ["<URL>", 3, [1], 9, "client"]
    return Fetching(test_input={}, test_output=("value", expected), test_mock=mocks)


@pytest.mark.parametrize("changes", [{}, {"_fetch_page": fetch, "stream": items}])
async def test_plain_and_async_mocks_stand_in_for_any_member(changes):
    assert await execute_block_test(fetching(MOCKS | changes))


@pytest.mark.parametrize("typo", ["_fetch_pgae", "fetch_page", "_fetchPage"])
async def test_a_misspelt_mock_fails_before_the_block_runs(typo):
    block = fetching({typo if name == "_fetch_page" else name: MOCKS[name] for name in MOCKS})
    assert f'no "{typo}" to mock; did you mean "_fetch_page"?' in await failure(block)
    assert not block.ran


async def test_a_lone_unknown_mock_fails():
    assert 'no "nonsense"' in await failure(echoing(1, 1, test_mock={"nonsense": print}))


@pytest.mark.parametrize(
    "block",
    [
        fetching(MOCKS | {"send_webhook": print}),
        fetching(MOCKS | {"fetch_page": print}),  # The method that it resembles is mocked too.
        echoing(1, 1, test_mock={"vendor.api.call": print}),
        echoing(1, 1, test_mock={"command": print}),  # A function in the module of Echo.
    ],
)
async def test_a_stray_mock_that_is_no_typo_is_a_warning(block):
    verdict = await run_fixture(block)
    assert verdict.status == "passed"
    assert verdict.message.startswith("warning: a mock was ignored")


class Keyed(Echo):
    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput = CredentialsField()
        file: dict = SchemaField(
            default={}, json_schema_extra={"auto_credentials": {"kwarg_name": "drive"}}
        )

    async def run(self, input_data, **kwargs):
        keys = {k: v for k, v in kwargs.items() if isinstance(v, APIKeyCredentials)}
        yield "value", {name: key.api_key.get_secret_value() for name, key in keys.items()}


class TwiceKeyed(Keyed):
    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput = CredentialsField()
        other_credentials: CredentialsMetaInput = CredentialsField()


@pytest.mark.parametrize(
    "data", [{}, {"credentials": {"id": "any", "provider": "acme", "type": "api_key"}}]
)
async def test_one_credential_goes_to_the_field_and_to_automatic_keywords(data):
    expected = ("value", {"credentials": "first", "drive": "first"})
    assert await execute_block_test(
        Keyed(test_input=data, test_output=expected, test_credentials=KEY)
    )


async def test_several_credentials_are_matched_by_name():
    expected = ("value", {"credentials": "first", "other_credentials": "second"})
    parts = {"test_input": {}, "test_output": expected}
    both = {"credentials": KEY, "other_credentials": OTHER_KEY}
    assert await execute_block_test(TwiceKeyed(**parts, test_credentials=both))
    with pytest.raises(TypeError, match="must be a dict by field name"):
        await execute_block_test(TwiceKeyed(**parts, test_credentials=KEY))
    assert "INVALID_INPUT" in await failure(TwiceKeyed(**parts))


class Limited(Echo):
    execution_timeout_seconds = 0.02

    async def run(self, input_data, **kwargs):
        await asyncio.Event().wait()
        yield "value", 1


@pytest.mark.parametrize(
    ("timeout", "text"),
    [(None, "timeout of 0.02 s"), (60, "timeout of 0.02 s"), (0.01, "timed out after 0.01 s")],
)
async def test_the_shorter_of_the_two_time_limits_ends_a_fixture(timeout, text):
    verdict = await run_fixture(Limited(test_input={}, test_output=("value", 1)), timeout)
    assert verdict.message.startswith("TIMEOUT: ") and verdict.message.endswith(text)


@pytest.mark.parametrize(
    ("kind", "value", "path"),
    [
        (datetime, datetime(2030, 1, 2), "/at"),
        (object, datetime(2030, 1, 2), "/at"),
        (dict[str, list[datetime | None]], {"k": [None, "2030-01-02T03:04:05.6"]}, "/at/k/1"),
        (datetime, datetime(2030, 1, 2, tzinfo=UTC), None),
        (str, "2030-01-02T03:04:05", None),
    ],
)
async def test_a_time_with_no_offset_passes_with_a_warning(kind, value, path):
    async def run(self, input_data, **kwargs):
        yield "at", value

    block = block_of(run, output_schema=outputs(at=kind), test_input={}, test_output=("at", value))
    verdict = await run_fixture(block)
    assert verdict.status == "passed"
    warning = verdict.message.partition(" is a time with no UTC offset")[0]
    assert warning == (f"warning: {path}" if path else "")
