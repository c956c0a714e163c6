"""Calls a block's `run`, whether it is an async generator or a synchronous one."""

import contextlib
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator
from types import AsyncGeneratorType
from typing import Any, Protocol

from blockhost.sdk.context import UserContext
from blockhost.sdk.run_thread import RunThread
from blockhost.sdk.schema import BlockSchema
from blockhost.sdk.signatures import parameters_of
from blockhost.sdk.values.class_cache import class_cache


class HasRun(Protocol):
    """The part of a `Block` that is needed to call its `run`."""

    @property
    def name(self) -> str: ...

    def run(self, input_data: Any, *args: Any, **kwargs: Any) -> object: ...


def open_run(
    block: HasRun,
    input_model: BlockSchema,
    keywords: dict[str, Any],
    thread: RunThread | None = None,
) -> AsyncGenerator[Any, None]:
    """Calls `run` and returns its outputs. Closing the result runs the block's `finally`.

    A synchronous `run` executes in `thread`, or else in a new one.
    """
    if _takes_user_context(type(block)) and "user_context" not in keywords:
        timezone = getattr(keywords.get("execution_context"), "user_timezone", "UTC")
        keywords = {**keywords, "user_context": UserContext(timezone=timezone)}
    try:
        outputs: object = block.run(input_model, **keywords)
    except TypeError as error:
        if not _accepts(block.run, keywords):
            raise TypeError(f"{error}. Add **kwargs to its parameters") from None
        raise
    if thread:
        if isinstance(outputs, Generator):
            return thread.outputs_of(outputs)
        thread.dismiss()
    if type(outputs) is AsyncGeneratorType:
        return outputs
    if isinstance(outputs, Generator):
        return _from_new_thread(outputs)
    if isinstance(outputs, AsyncIterator):
        return outputs if isinstance(outputs, AsyncGenerator) else (x async for x in outputs)
    if inspect.iscoroutine(outputs):
        outputs.close()
    raise TypeError(
        f'{block.name}.run must yield its outputs, not return them: write `yield "pin", value`'
    )


def _accepts(run: Callable[..., object], keywords: dict[str, Any]) -> bool:
    """Returns whether `run` has a parameter for each of these keywords."""
    parameters = parameters_of(run)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return takes_any or keywords.keys() <= parameters.keys()


@class_cache
def _takes_user_context(block_class: type[HasRun]) -> bool:
    return "user_context" in parameters_of(block_class.run)


def may_need_thread(block_class: type[HasRun]) -> bool:
    """Returns whether `run` may be a synchronous generator. Only calling it would tell for sure."""
    run = block_class.run
    return not (inspect.isasyncgenfunction(run) or inspect.isasyncgenfunction(inspect.unwrap(run)))


async def _from_new_thread(outputs: Generator[Any, None, Any]) -> AsyncGenerator[Any, None]:
    async with contextlib.aclosing(RunThread().outputs_of(outputs)) as items:
        async for item in items:
            yield item
