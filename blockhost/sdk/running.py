"""The steps of one run: admit the input, start `run`, and check each output.

Both the engine and `Block.execute` run a block through its `RunPlan`, so whatever every run needs
belongs here. The engine adds the host's own concerns: approval, redaction, size limits and usage.
The two also share the rules in `errors.py`, which tell a foreseen error from a bug.
"""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from blockhost.sdk.calling import HasRun, may_need_thread
from blockhost.sdk.errors import BlockExecutionError, ErrorYielded
from blockhost.sdk.host_work import host_work
from blockhost.sdk.labels import BlockType
from blockhost.sdk.schema import BlockInput, BlockSchema
from blockhost.sdk.values.class_cache import class_cache
from blockhost.sdk.values.inputs import input_reader
from blockhost.sdk.values.outputs import CheckedOutput, error_text, output_encoder
from blockhost.sdk.values.wire_files import declares_files

if TYPE_CHECKING:
    from blockhost.sdk.files.outputs import OutputFiles

T = TypeVar("T")


class Runnable(HasRun, Protocol):
    """The part of a `Block` that a run uses."""

    @property
    def input_schema(self) -> type[BlockSchema]: ...

    @property
    def output_schema(self) -> type[BlockSchema]: ...

    @property
    def block_type(self) -> BlockType: ...


class RunPlan:
    """What all runs of a block have in common, so that one lookup serves a whole run."""

    def __init__(self, block: Runnable) -> None:
        schema = self.input_schema = block.input_schema
        self.output_schema, self.block_type = block.output_schema, block.block_type
        self.reader = input_reader(schema)
        self.takes_files = declares_files(schema)
        self.yields_files = declares_files(self.output_schema)
        self.may_need_thread = may_need_thread(type(block))
        self.credential_fields = tuple(schema.get_credentials_fields())
        fields = schema.get_auto_credentials_fields()
        self._automatic_credentials = {key: field["field_name"] for key, field in fields.items()}
        self._check: Callable[[Any], CheckedOutput] | None = None

    def admit(
        self,
        data: BlockInput,
        keywords: dict[str, Any],
        ignore_unknown: bool,
        dry_run: bool = False,
        text: object = None,
    ) -> Any:
        """Returns the model for `data`, and completes the `keywords` that `run` will receive.

        Raises InvalidInput, or BlockExecutionError if an automatic credential is not named.
        A dry run needs no credentials. `text` is the JSON that `data` was parsed from, if any.
        """
        if dry_run:
            data = {**data, **_unchecked_references(self.input_schema, data)}
        model = self.reader.read(data, ignore_unknown, text)
        if self._automatic_credentials and not dry_run:
            _fill_automatic_credentials(self._automatic_credentials, data, keywords)
        return model

    def output_check(self) -> Callable[[Any], CheckedOutput]:
        """Returns the function that checks and encodes each item that the block yields."""
        if self._check is None:  # `Block.execute` may never need it.
            is_checked = self.block_type is BlockType.STANDARD
            self._check = output_encoder(self.output_schema, is_checked).check
        return self._check

    def output_files(self, for_caller: bool) -> "OutputFiles":
        """Returns what checks one run's outputs instead, for a block that `yields_files`."""
        from blockhost.sdk.files.outputs import OutputFiles

        return OutputFiles(self.output_schema, self.output_check(), for_caller)

    def checked_value(self, pin: str, value: Any, files: "OutputFiles | None") -> Any:
        """Checks a value that stays in this process, and returns it.

        Only a standard block's value is checked, because no other has to have a JSON form here.
        """
        if pin == "error":
            raise ErrorYielded(error_text(value))
        if self.block_type is BlockType.STANDARD:
            with host_work():
                _, value, _ = (files.check if files else self.output_check())((pin, value))
        return value


def plan_of(block: Runnable) -> RunPlan:
    """Returns the block's plan. Instances of a class share one while their schemas are the same."""
    last = _last_plan(type(block))
    plan = last[0]
    if not (
        plan
        and plan.input_schema is block.input_schema
        and plan.output_schema is block.output_schema
        and plan.block_type is block.block_type
    ):
        plan = last[0] = RunPlan(block)
    return plan


@class_cache
def _last_plan(block_class: type) -> list[RunPlan | None]:
    return [None]


def with_files(admit: Callable[[], T]) -> Awaitable[T]:
    """Calls `admit`, which validates an input, and fetches the files that the input names."""
    from blockhost.sdk.files.inputs import admit_with_files

    return admit_with_files(admit)


def _unchecked_references(schema: type[BlockSchema], data: BlockInput) -> BlockInput:
    """Returns placeholders for the credentials fields, as instances that validation lets pass."""
    return {
        name: reference.model_construct(
            **{"id": "", "provider": "", "type": "", **dict(data.get(name) or {})}
        )
        for name, reference in schema.get_credentials_fields().items()
        if data.get(name) or schema.model_fields[name].is_required()
    }


def _fill_automatic_credentials(
    inputs: dict[str, str], data: BlockInput, keywords: dict[str, Any]
) -> None:
    """Passes None for an automatic credential that its input names and the caller left out."""
    for keyword, name in inputs.items():
        if keyword in keywords:
            continue
        value = data.get(name)
        if not (isinstance(value, dict) and "_credentials_id" in value):
            raise BlockExecutionError(
                f"The input {name} needs a credential: "
                'name one under the key "_credentials_id" in its value'
            )
        keywords[keyword] = None
