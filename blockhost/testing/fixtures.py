"""Runs the test that a block carries in `test_input`, `test_output` and their companions."""

from collections import UserDict
from collections.abc import Mapping
from dataclasses import dataclass
from time import monotonic
from typing import Any

from blockhost.engine.execution import Arguments
from blockhost.model.outcome import ErrorCode, Failure
from blockhost.sdk.block import Block
from blockhost.testing.expectations import Comparison, Pair
from blockhost.testing.local import LocalExecution, new_context
from blockhost.testing.mocks import install_mocks, unknown_mocks
from blockhost.testing.results import Verdict


class FixtureFailed(AssertionError):
    """A block did not do what its fixture says."""


@dataclass(frozen=True)
class Fixture:
    inputs: list[dict[str, Any]]
    outputs: list[Pair]
    credentials: dict[str, Any]
    mocks: Mapping[str, Any]


async def execute_block_test(block: Block) -> bool:
    """Runs the block's fixture, or returns False if it has none.

    Raises FixtureFailed, or TypeError if a part of the fixture has the wrong form.
    """
    __tracebackhide__ = True
    if not missing_part(block):
        read_fixture(block)
    verdict = await run_fixture(block)
    if verdict.status == "failed":
        raise FixtureFailed(f"{block.name}: {verdict.message}")
    return verdict.status == "passed"


async def run_fixture(block: Block, timeout: float | None = None) -> Verdict:
    """`timeout` is for all of its inputs together."""
    if reason := missing_part(block):
        return Verdict("skipped", reason)
    try:
        fixture = read_fixture(block)
        unknown = unknown_mocks(block, fixture.mocks)
        install_mocks(block, fixture.mocks)
    except TypeError as error:
        return Verdict("failed", str(error))
    # Nothing is run, because the real method would be called in the mock's place.
    if typos := [f"test_mock: {mock.message}" for mock in unknown if not mock.tolerated]:
        return Verdict("failed", "\n".join(typos))
    problems = await _problems(block, fixture, timeout)
    warnings = [f"warning: a mock was ignored: {mock.message}" for mock in unknown]
    return Verdict("failed" if problems else "passed", "\n".join(problems + warnings))


def missing_part(block: Block) -> str:
    """Why the block has no fixture to run, or "". An input of `{}` is an input."""
    lacks_input = not (block.test_input or isinstance(block.test_input, Mapping))
    lacks = ["test_input"] * lacks_input + ["test_output"] * (not block.test_output)
    return "no " + " or ".join(lacks) if lacks else ""


def read_fixture(block: Block) -> Fixture:
    """Raises TypeError if a part has the wrong form."""
    inputs: Any = block.test_input
    inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
    if not all(isinstance(data, Mapping) for data in inputs):
        raise TypeError("test_input must be a dict, or a list of dicts")
    mocks = block.test_mock or {}
    if not isinstance(mocks, Mapping):
        raise TypeError('test_mock must be a dict, as in {"fetch": lambda url: "text"}')
    credentials = _credentials(block)
    references = _required_references(block, credentials)
    return Fixture([references | dict(data) for data in inputs], _pairs(block), credentials, mocks)


def _pairs(block: Block) -> list[Pair]:
    given: Any = block.test_output
    is_many = isinstance(given, list) or (type(given) is tuple and isinstance(given[0], tuple))
    pairs = given if is_many else [given]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError('test_output must be a list of pairs, as in [("pin", value)]')
    return [(pin, value) for pin, value in pairs]


def _credentials(block: Block) -> dict[str, Any]:
    given, schema = block.test_credentials, block.input_schema
    fields = list(schema.get_credentials_fields())
    keywords = [*fields, *schema.get_auto_credentials_fields()]
    if not given:
        return {}
    if isinstance(given, Mapping):
        chosen = {name: given[name] for name in keywords if name in given}
        # Some fixtures give the reference by mistake. The engine would parse a dict, and fail.
        return {name: UserDict(c) if isinstance(c, dict) else c for name, c in chosen.items()}
    if len(fields) > 1:
        raise TypeError(
            "test_credentials must be a dict by field name, "
            f"since the block has several credentials: {', '.join(fields)}"
        )
    return dict.fromkeys(keywords, given)


def _required_references(block: Block, credentials: dict[str, Any]) -> dict[str, Any]:
    """AutoGPT wants these repeated in `test_input`. Here they may be left out."""
    schema = block.input_schema
    return {
        name: {key: getattr(given, key, None) for key in ("id", "provider", "type", "title")}
        for name, given in credentials.items()
        if name in schema.get_credentials_fields() and schema.model_fields[name].is_required()
    }


async def _problems(block: Block, fixture: Fixture, timeout: float | None) -> list[str]:
    comparison, context, began = Comparison(fixture.outputs), new_context(), monotonic()
    for number, data in enumerate(fixture.inputs, 1):
        run = LocalExecution(comparison.take)
        arguments = Arguments(data, context, fixture.credentials, approved=True, fixture=True)
        await run.drive(
            block, arguments, None if timeout is None else began + timeout - monotonic()
        )
        if comparison.gave_up:
            return comparison.differences
        if run.failure:
            which = f"test_input {number}: " if len(fixture.inputs) > 1 else ""
            return [*comparison.differences, which + _failure_text(run.failure, timeout)]
    comparison.finish()
    return comparison.differences


def _failure_text(failure: Failure, timeout: float | None) -> str:
    if failure.code is ErrorCode.TIMEOUT:
        return f"TIMEOUT: timed out after {timeout:g} s"
    return f"{failure.code.name}: {failure.message}\n{failure.traceback}".rstrip()
