"""Runs a block once in the caller's own test, under the rules of the host."""

from collections.abc import Mapping
from typing import Any, TypedDict, Unpack

from blockhost.discovery.describe import credential_fields
from blockhost.engine.execution import Arguments
from blockhost.engine.local import LocalExecution, new_context, run_to_end
from blockhost.fixtures.mocks import install_mocks, mocked_resources, unknown_mocks
from blockhost.model.credential_fit import field_objection
from blockhost.model.outcome import ErrorCode, Failure, Usage
from blockhost.model.redaction import secrets_of
from blockhost.sdk.block import Block
from blockhost.sdk.credentials import Credentials
from blockhost.sdk.resources.declaration import in_event_loop
from blockhost.sdk.resources.live import live
from blockhost.sdk.state_scope import values_of
from blockhost.testing.results import Output, Result, RunError


class Options(TypedDict, total=False):
    credentials: Credentials | Mapping[str, Credentials] | None
    """The credentials by field name, or a single one for a block that takes only one."""
    context: Mapping[str, Any] | None
    """Fields of the context, such as `user_id`, `idempotency_key` and `batch_index`."""
    approved: bool
    mocks: Mapping[str, Any] | None
    """Replacements for the block's methods and resources, as in `test_mock`."""
    timeout: float | None
    """The time limit in seconds."""


async def run_block(
    block: Block | type[Block],
    input: Mapping[str, Any] | str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Runs a block, or a new instance of a class, on a dict or on JSON text. Raises RunError.

    Cancelling the call cancels the block, and waits for its `finally`.
    """
    __tracebackhide__ = True
    if unknown := options.keys() - Options.__annotations__.keys():
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"run_block has no option {min(unknown)!r}; its options are {known}")
    instance = block() if isinstance(block, type) else block
    mocks = options.get("mocks") or {}
    if strays := unknown_mocks(instance, mocks):
        raise TypeError(strays[0].message)
    install_mocks(instance, mocks)
    credentials = _by_field(instance, options.get("credentials"))
    arguments = Arguments(
        input if isinstance(input, str) else dict(input or {}),
        new_context(options.get("context")),
        credentials,
        tuple(text for given in credentials.values() for text in secrets_of(given.model_dump())),
        approved=options.get("approved", False),
    )
    outputs: list[Output] = []

    def take(name: str, value: object, encoded: bytes, redacted: bool) -> None:
        outputs.append(Output(name, value, encoded.decode(), redacted))

    run = LocalExecution(take, values_of((options.get("context") or {}).get("user_id")))
    with mocked_resources(instance, mocks):
        await run.drive(instance, arguments, options.get("timeout"))
    result = Result(tuple(outputs), run.usage)
    if run.failure:
        raise RunError(run.failure, result, run.block_started) from run.exception
    return result


def run_block_sync(
    block: Block | type[Block],
    input: Mapping[str, Any] | str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Does what `run_block` does, in a test that is not async."""
    __tracebackhide__ = True
    if in_event_loop():
        raise RuntimeError("run_block_sync cannot wait in async code; use `await run_block(...)`")
    return run_to_end(run_block(block, input, **options))


def close_resources() -> None:
    """Cleans up every live resource, so that the next run makes its own. Call it between tests."""
    if in_event_loop():
        raise RuntimeError("close_resources cannot wait in async code; call it in a plain fixture")
    live.close_all_and_wait()


def _by_field(
    block: Block, given: Credentials | Mapping[str, Credentials] | None
) -> Mapping[str, Credentials]:
    """Returns the credentials by field name. Raises RunError if one does not fit its field."""
    if not given:
        return {}
    fields = {field.name: field for field in credential_fields(block.input_schema)}
    takes = f"{block.name} takes {', '.join(fields) or 'no credentials'}"
    if not isinstance(given, Mapping):
        if len(fields) != 1:
            raise TypeError(f"give credentials as a dict by field name: {takes}")
        given = dict.fromkeys(fields, given)
    for name, credential in given.items():
        if name not in fields:
            raise _failed(ErrorCode.INVALID_INPUT, f'unknown credentials field "{name}": {takes}')
        scopes = credential.scopes if credential.type == "oauth2" else ()
        if problem := field_objection(fields[name], credential.provider, credential.type, scopes):
            message = f'the field "{name}" cannot use this credential: {problem}'
            raise _failed(ErrorCode.CREDENTIAL_REJECTED, message)
    return given


def _failed(code: ErrorCode, message: str) -> RunError:
    return RunError(Failure(code, message), Result((), Usage()), block_started=False)
