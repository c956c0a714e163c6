"""One run of a block as the host performs it, from JSON input to outputs, failure and usage.

Workers, fixtures and `blockhost.testing` all run blocks through `Execution`. The steps that it
shares with `Block.execute` are in `sdk/running.py`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from time import monotonic
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from blockhost.engine.faults import failure_of, failure_of_yield
from blockhost.model.context import RunContext
from blockhost.model.outcome import ErrorCode, Failure, RunFailed, Usage, bounded
from blockhost.model.policy import TOKEN_KINDS, Policy
from blockhost.model.redaction import Redactor, publishable, redactor_for
from blockhost.model.secret_spellings import MIN_SECRET_LENGTH
from blockhost.sdk import host_work
from blockhost.sdk.block import Block
from blockhost.sdk.calling import open_run
from blockhost.sdk.context import ExecutionContext
from blockhost.sdk.credential_fields import reference_to
from blockhost.sdk.credentials import parse_credentials
from blockhost.sdk.errors import BlockExecutionError, ErrorYielded, InvalidInput, InvalidOutput
from blockhost.sdk.host_work import ENGINE
from blockhost.sdk.pricing import costs_of, credits_for
from blockhost.sdk.resources.secrets import held_secrets, known_secrets
from blockhost.sdk.run_thread import RunThread
from blockhost.sdk.running import RunPlan, plan_of, with_files
from blockhost.sdk.values.json_text import parse_input

# Masking a shorter secret input would garble every message.
_MIN_MASKED_INPUT = 4
_LARGE_INPUT = 32 * 1024
_CANCELLED = Failure(ErrorCode.INTERNAL, "the run was cancelled")
_new_context = ExecutionContext.__pydantic_validator__.validate_python


class Arguments(Struct):
    """What one run is given."""

    input: str | bytes | dict[str, Any]
    """The input as JSON text, or as the dict that such a text would parse to."""
    context: RunContext
    credentials: Mapping[str, Any]
    """Each credential by its keyword, as a credentials object or as a dict of its fields."""
    secrets: tuple[str, ...] = ()
    """The texts to redact from the outputs and the failure."""
    approved: bool = False
    validate_only: bool = False
    fixture: bool = False
    """Whether to ignore unknown inputs and keep the credential references, as a fixture needs."""


class Execution(ABC):
    """One run. A subclass decides where the outputs go.

    After `execute`, the attributes `failure` and `usage` say how the run ended and what it used.
    """

    def __init__(self, policy: Policy) -> None:
        self.failure: Failure | None = None
        self.block_started = False
        self.out_of_memory = False
        """Whether a MemoryError ended the run. The process should then take no more runs."""
        self.cancelled = False
        """Set this before cancelling the task. Otherwise the block is blamed for the cancel."""
        self.usage = Usage()
        self._policy = policy
        self._hidden: tuple[str, ...] = ()

    @abstractmethod
    def on_output(
        self, name: str, value: object, encoded: bytes, redacted: bool
    ) -> Awaitable[None] | None:
        """Receives a checked output. The block waits for the result, if that is an awaitable."""

    def on_secret_inputs(self, secrets: tuple[str, ...]) -> None:  # noqa: B027
        """Receives, before the block starts, the secret inputs that must be hidden in its logs."""

    def on_exception(self, error: BaseException) -> None:  # noqa: B027
        """Receives the exception that ended the run, for a caller in the same process."""

    def may_start(self) -> bool:
        """Is asked at the last moment before the block's `run` is called."""
        return not self.cancelled

    async def start_thread(self) -> RunThread:
        """Returns the thread for a synchronous block, which has not started while this waits."""
        return RunThread()

    async def execute(self, make_block: Callable[[], Block], arguments: Arguments) -> None:
        """Performs the run. It raises nothing, whatever the block does."""
        began = monotonic()
        block, thread, data, text = None, None, {}, arguments.input
        self._hidden, marks = arguments.secrets, host_work.marks
        try:
            if self.cancelled:
                raise RunFailed(_CANCELLED)
            # A slow check of a small input is the work of the block's own validators.
            marks[ENGINE] = is_large = len(text) >= _LARGE_INPUT
            data = dict(text) if isinstance(text, dict) else parse_input(text)
            marks[ENGINE] = 0
            block = make_block()
            marks[ENGINE] = is_large
            plan, keywords = plan_of(block), _context_keywords(arguments.context)
            if plan.takes_files:
                asked = monotonic()
                model = await with_files(
                    partial(self._admit, block, plan, data, keywords, arguments)
                )
                began += monotonic() - asked
            else:
                model = self._admit(block, plan, data, keywords, arguments)
            if plan.may_need_thread and not arguments.validate_only:
                asked = monotonic()
                thread = await self.start_thread()
                began += monotonic() - asked  # A block may be priced by the second.
            if not arguments.validate_only and self.may_start():
                self.block_started = True
                if self._hidden:
                    known_secrets.set(self._hidden)
                await self._relay(block, plan, model, keywords, thread, arguments)
        except BaseException as error:
            self._fail(error)
        if thread:
            thread.dismiss()
        if self.cancelled:
            self.failure = _CANCELLED
        self.usage.wall_time = monotonic() - began
        if block is not None and self.block_started:
            self._account(block, data, text)

    def _admit(
        self,
        block: Block,
        plan: RunPlan,
        data: dict[str, Any],
        keywords: dict[str, Any],
        arguments: Arguments,
    ) -> Any:
        """Makes the checks that come before the block starts, and returns its input model.

        It adds the credentials to `keywords`, and their references to `data`.
        """
        if arguments.credentials or plan.credential_fields:
            _add_credentials(plan, data, keywords, arguments)
        if plan.reader.has_secrets:
            self._hide_inputs(plan.reader.secret_values(data))
        try:
            model = plan.admit(data, keywords, arguments.fixture, False, arguments.input)
        except BlockExecutionError as error:
            raise InvalidInput(str(error)) from None
        if block.is_sensitive_action and self._lacks_approval(arguments):
            message = f'block "{block.name}" is a sensitive action; run it with `approved` set'
            raise RunFailed(Failure(ErrorCode.APPROVAL_REQUIRED, message))
        return model

    def _lacks_approval(self, arguments: Arguments) -> bool:
        return self._policy.require_approval and not (arguments.approved or arguments.validate_only)

    def _hide_inputs(self, values: list[str]) -> None:
        if secrets := tuple(str(value) for value in values if len(value) >= _MIN_MASKED_INPUT):
            self._hidden += secrets
            self.on_secret_inputs(secrets)

    async def _relay(
        self,
        block: Block,
        plan: RunPlan,
        model: Any,
        keywords: dict[str, Any],
        thread: RunThread | None,
        arguments: Arguments,
    ) -> None:
        """Starts the block, and passes each of its outputs to `on_output`."""
        marks = host_work.marks
        files = plan.output_files(for_caller=True) if plan.yields_files else None
        check = files.check if files else plan.output_check()
        marks[ENGINE] = 0
        outputs = open_run(block, model, keywords, thread)
        redactor = redactor_for(arguments.secrets) if arguments.secrets else None
        usage, limit, has_ended = self.usage, self._policy.max_output_size, False
        try:
            async for item in outputs:
                marks[ENGINE] = 1
                if self.cancelled:
                    break
                try:
                    name, value, encoded = check(item)
                except (InvalidOutput, ErrorYielded) as error:
                    raise RunFailed(failure_of_yield(error)) from None
                if len(encoded) > limit:
                    raise _too_large(name, len(encoded), limit)
                if files:
                    await files.keep()
                if redactor or (held_secrets.count and not arguments.fixture):
                    pause = self._emit_redacted(name, value, encoded, redactor)
                else:
                    pause = self.on_output(name, value, encoded, False)
                usage.output_count += 1
                if pause is not None:
                    await pause
                marks[ENGINE] = 0
            else:
                has_ended = True
        except BaseException as error:
            # Recording the error now keeps it from being replaced by one from the block's clean-up.
            self._fail(error)
        if not has_ended:
            marks[ENGINE] = 0
            await outputs.aclose()
        if files:
            files.close()
        marks[ENGINE] = 1  # Freeing a large input or value takes time too.

    def _emit_redacted(
        self, name: str, value: object, encoded: bytes, of_run: Redactor | None
    ) -> Awaitable[None] | None:
        clean = encoded
        for redactor in filter(None, (of_run, held_secrets.redactor)):
            clean = redactor.json(clean)
            if len(name) >= MIN_SECRET_LENGTH:
                name = redactor.text(name)
        return self.on_output(name, value, clean, clean is not encoded)

    def _fail(self, error: BaseException) -> None:
        """Records the error as the run's failure, unless the run already has one."""
        if self.failure is None:
            self.on_exception(error)
            if isinstance(error, MemoryError):
                self.out_of_memory = True
                # Its frames may hold the values that used up the memory.
                error.__traceback__ = None
            failure = failure_of(error, block_started=self.block_started)
            redactors = (Redactor(self._hidden) if self._hidden else None, held_secrets.redactor)
            self.failure = publishable(failure, *redactors)

    def _account(self, block: Block, data: dict[str, Any], text: object) -> None:
        """Adds the tokens, the provider's cost and the credits to `usage`."""
        usage, stats = self.usage, vars(block).get("execution_stats")
        try:
            if stats is not None:
                _copy_stats(stats, usage)
            if costs_of(block):
                usage.credits = int(
                    credits_for(
                        block,
                        data,
                        input_size=_size(text),
                        wall_time=usage.wall_time,
                        stats=stats,
                        token_rates=self._policy.token_rates,
                    )
                )
        except Exception as error:
            problem = f"the block's usage cannot be counted: {type(error).__name__}: {error}"
            self._fail(RunFailed(Failure(ErrorCode.BLOCK_EXCEPTION, problem)))


def _context_keywords(context: RunContext) -> dict[str, Any]:
    keywords = asdict(context)
    keywords["execution_context"] = _new_context(keywords)
    del keywords["user_timezone"], keywords["idempotency_key"], keywords["batch_index"]
    return keywords


def _add_credentials(
    plan: RunPlan, data: dict[str, Any], keywords: dict[str, Any], arguments: Arguments
) -> None:
    for name, given in arguments.credentials.items():
        keywords[name] = parse_credentials(given) if isinstance(given, dict) else given
    for name in () if arguments.fixture else plan.credential_fields:
        # Only the host says which credential a run has, whatever the caller wrote.
        data.pop(name, None)
        if credential := keywords.get(name):
            data[name] = reference_to(credential)


def _size(text: object) -> int:
    return len(text.encode() if isinstance(text, str) else text if isinstance(text, bytes) else b"")


def _too_large(name: str, size: int, limit: int) -> RunFailed:
    message = f'the value on "{name}" has {size:,} bytes; --max-output-size is {limit:,}'
    return RunFailed(Failure(ErrorCode.RESOURCE_LIMIT, message))


def _copy_stats(stats: Any, usage: Usage) -> None:
    usage.tokens = tuple(int(getattr(stats, f"{kind}_token_count") or 0) for kind in TOKEN_KINDS)
    if stats.provider_cost is not None and math.isfinite(stats.provider_cost):
        usage.provider_cost = float(stats.provider_cost)
    usage.provider_cost_type = bounded(str(stats.provider_cost_type or ""), 256)


CONTEXT_KEYWORDS = frozenset(_context_keywords(RunContext()))
"""The keywords that every `run` receives, besides its credentials."""
