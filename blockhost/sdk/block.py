"""The class that every block extends."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing
from functools import cached_property, partial
from typing import Any, ClassVar, Generic

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypeVar

from blockhost.model.text import printable
from blockhost.sdk.calling import open_run
from blockhost.sdk.costs import BlockCost
from blockhost.sdk.credentials import Credentials
from blockhost.sdk.errors import (
    BlockError,
    BlockExecutionError,
    BlockUnknownError,
    ErrorYielded,
    is_foreseen,
    message_of,
)
from blockhost.sdk.labels import BlockCategory, BlockType, ContributorDetails
from blockhost.sdk.pricing import costs_of
from blockhost.sdk.running import RunPlan, plan_of, with_files
from blockhost.sdk.schema import BlockInput, BlockSchema, EmptyInputSchema, EmptyOutputSchema
from blockhost.sdk.state_scope import with_state
from blockhost.sdk.stats import NodeExecutionStats
from blockhost.sdk.values.outputs import error_text
from blockhost.sdk.webhook_config import (
    BlockManualWebhookConfig,
    BlockWebhookConfig,
    check_webhook_inputs,
    selects_event,
)

__all__ = [
    "AnyBlockSchema",
    "Block",
    "BlockCategory",
    "BlockInfo",
    "BlockInput",
    "BlockOutput",
    "BlockOutputEntry",
    "BlockSchemaInputType",
    "BlockSchemaOutputType",
    "BlockTestOutput",
    "BlockType",
    "CompletedBlockOutput",
    "ContributorDetails",
]

BlockOutputEntry = tuple[str, Any]
BlockOutput = AsyncGenerator[BlockOutputEntry, None]
BlockTestOutput = tuple[Any, Any]
CompletedBlockOutput = dict[str, list[Any]]

# The defaults let a plain `class Mine(Block)` pass a strict type check.
BlockSchemaInputType = TypeVar("BlockSchemaInputType", bound=BlockSchema, default=Any)
BlockSchemaOutputType = TypeVar("BlockSchemaOutputType", bound=BlockSchema, default=Any)


class BlockInfo(BaseModel):
    """A block's description, with AutoGPT's field names."""

    model_config = ConfigDict(defer_build=True)

    id: str
    name: str
    inputSchema: dict[str, Any]
    outputSchema: dict[str, Any]
    costs: list[BlockCost]
    description: str
    categories: list[dict[str, str]]
    contributors: list[dict[str, Any]]
    staticOutput: bool
    uiType: str


class Block(ABC, Generic[BlockSchemaInputType, BlockSchemaOutputType]):
    """A unit of work with typed inputs and outputs. Each run gets a new instance."""

    exclusive: ClassVar[bool] = False
    """Whether each run has a worker to itself. Set it if `run` blocks without `await`."""

    execution_timeout_seconds: float | None = None
    """How long a run may take from the block's start before it ends with TIMEOUT."""

    token_rates: ClassVar[Mapping[str, Mapping[str, float]]] = {}
    """The credits per million tokens, by model and then by kind of token.

    The kinds are `input`, `output`, `cache_read` and `cache_creation`. If the operator has set
    rates for a model, those apply instead.
    """

    optimized_description: str | None = None

    def __init__(
        self,
        id: str = "",
        description: str = "",
        contributors: Sequence[ContributorDetails] = (),
        categories: set[BlockCategory] | None = None,
        input_schema: type[BlockSchemaInputType] = EmptyInputSchema,  # type: ignore[assignment]
        output_schema: type[BlockSchemaOutputType] = EmptyOutputSchema,  # type: ignore[assignment]
        test_input: BlockInput | list[BlockInput] | None = None,
        test_output: BlockTestOutput | Sequence[BlockTestOutput] | None = None,
        test_mock: Mapping[str, Any] | None = None,
        test_credentials: Credentials | Mapping[str, Credentials] | None = None,
        disabled: bool = False,
        static_output: bool = False,
        block_type: BlockType = BlockType.STANDARD,
        webhook_config: BlockManualWebhookConfig | None = None,
        is_sensitive_action: bool = False,
    ) -> None:
        self.id = id
        self.description = description
        self.contributors = list(contributors) if contributors else []
        self.categories = categories or set()
        self.input_schema = input_schema
        self.output_schema = output_schema
        self.test_input = test_input
        self.test_output = test_output
        self.test_mock = test_mock
        self.test_credentials = test_credentials
        self.disabled = disabled
        self.static_output = static_output
        self.block_type = block_type
        self.webhook_config = webhook_config
        self.is_sensitive_action = is_sensitive_action
        if webhook_config is not None:
            # The caller supplies the payload, so the block needs no public URL and stays enabled.
            check_webhook_inputs(webhook_config, input_schema)
            registers = isinstance(webhook_config, BlockWebhookConfig)
            self.block_type = BlockType.WEBHOOK if registers else BlockType.WEBHOOK_MANUAL

    @abstractmethod
    def run(
        self, input_data: BlockSchemaInputType, *args: Any, **kwargs: Any
    ) -> BlockOutput | Iterator[BlockOutputEntry]:
        """Does the work and yields `(pin, value)` pairs. Write it as `async def`.

        Credentials and the context arrive as keywords, so accept `**kwargs`. Nothing is passed in
        `args`: it tells type checkers that an override may require keywords of its own.
        """

    @property
    def name(self) -> str:
        return type(self).__name__

    @cached_property
    def execution_stats(self) -> NodeExecutionStats:
        """What this run has used. It is created on first use, since most runs report nothing."""
        return NodeExecutionStats()

    def merge_stats(self, stats: NodeExecutionStats) -> NodeExecutionStats:
        """Adds to what this run has used, and returns the total."""
        self.execution_stats += stats
        return self.execution_stats

    async def execute(self, input_data: BlockInput, **kwargs: Any) -> BlockOutput:
        """Runs the block in this process, checking input and outputs. Fails with a BlockError."""
        files = None
        try:
            plan = plan_of(self)
            admit = partial(_admit_in_process, self, plan, input_data, kwargs)
            model = await with_files(admit) if plan.takes_files else admit()
            files = plan.output_files(for_caller=False) if plan.yields_files else None
            async with aclosing(with_state(open_run(self, model, kwargs), kwargs)) as outputs:
                async for pin, value in outputs:
                    value = plan.checked_value(pin, value, files)
                    if files:
                        await files.keep()
                    yield pin, value
        except BlockError as error:
            error.block_name = getattr(error, "block_name", "") or self.name
            error.block_id = getattr(error, "block_id", "") or self.id
            raise
        except ErrorYielded as error:
            raise BlockExecutionError(str(error), self.name, self.id) from None
        except Exception as error:
            kind = BlockExecutionError if is_foreseen(error) else BlockUnknownError
            raise kind(printable(message_of(error)), self.name, self.id) from error
        finally:
            if files:
                files.close()

    async def run_once(self, input_data: BlockSchemaInputType, output: str, **kwargs: Any) -> Any:
        """Returns the first value that `run` yields on the pin `output`. Nothing is checked."""
        reason = ""
        async with aclosing(with_state(open_run(self, input_data, kwargs), kwargs)) as outputs:
            async for pin, value in outputs:
                if pin == output:
                    return value
                if pin == "error":
                    reason = f": {error_text(value)}"
        raise ValueError(f"{self.name} yielded nothing on {output!r}{reason}")

    def is_triggered_by_event_type(self, trigger_config: BlockInput, event_type: str) -> bool:
        """Returns whether a webhook block with these inputs wants this event."""
        if self.webhook_config is None:
            raise TypeError(f"{self.name} is not a webhook block")
        return selects_event(self.webhook_config, trigger_config, event_type)

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.name,
            "inputSchema": self.input_schema.jsonschema(),
            "outputSchema": self.output_schema.jsonschema(),
            "description": self.description,
            "categories": [c.dict() for c in sorted(self.categories, key=lambda c: c.name)],
            "contributors": [contributor.model_dump() for contributor in self.contributors],
            "staticOutput": self.static_output,
            "uiType": self.block_type.value,
        }

    def get_info(self) -> BlockInfo:
        return BlockInfo(**self.to_dict(), costs=costs_of(self))


AnyBlockSchema = Block[Any, Any]


def _admit_in_process(
    block: Block, plan: RunPlan, data: BlockInput, keywords: dict[str, Any]
) -> Any:
    """Admits a run of `Block.execute`, whose options come from the `execution_context`."""
    context = keywords.get("execution_context")
    if block.is_sensitive_action and getattr(context, "sensitive_action_safe_mode", False):
        raise BlockExecutionError(
            f"{block.name} is a sensitive action, and nobody can review it in this process. "
            "Once it is approved, pass a context with sensitive_action_safe_mode off"
        )
    return plan.admit(
        data, keywords, ignore_unknown=True, dry_run=getattr(context, "dry_run", False)
    )
