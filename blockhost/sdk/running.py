"""The steps of one run: admit the input, start `run`, and check each output.

Both the engine and `Block.execute` run a block through `BlockRun`, so whatever every run needs
belongs here. The engine adds the host's own concerns: approval, redaction, size limits and usage.
The two also share the rules in `errors.py`, which tell a foreseen error from a bug.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from blockhost.sdk.calling import HasRun, open_run
from blockhost.sdk.errors import BlockExecutionError, ErrorYielded
from blockhost.sdk.host_work import host_work
from blockhost.sdk.labels import BlockType
from blockhost.sdk.run_thread import RunThread
from blockhost.sdk.schema import BlockInput, BlockSchema
from blockhost.sdk.values.class_cache import class_cache
from blockhost.sdk.values.inputs import input_reader
from blockhost.sdk.values.outputs import CheckedOutput, error_text, output_encoder
from blockhost.sdk.values.wire_files import declares_files

if TYPE_CHECKING:
    from blockhost.sdk.files.outputs import OutputFiles

T = TypeVar("T")

# Looking a member up in its enum is slow enough on Python 3.11 to show in a small run.
_STANDARD = BlockType.STANDARD


class Runnable(HasRun, Protocol):
    """The part of a `Block` that a run uses."""

    @property
    def input_schema(self) -> type[BlockSchema]: ...

    @property
    def output_schema(self) -> type[BlockSchema]: ...

    @property
    def block_type(self) -> BlockType: ...


class InputFacts:
    """What every run needs to know of an input schema. One lookup then serves the whole run."""

    def __init__(self, schema: type[BlockSchema]) -> None:
        self.reader = input_reader(schema)
        self.has_files = declares_files(schema)
        self.credential_fields = tuple(schema.get_credentials_fields())
        fields = schema.get_auto_credentials_fields()
        self.automatic_credentials = {key: field["field_name"] for key, field in fields.items()}
        """The input that names each automatic credential, by the credential's keyword."""


@class_cache
def input_facts(schema: type[BlockSchema]) -> InputFacts:
    return InputFacts(schema)


class BlockRun:
    """A run whose input has been admitted."""

    __slots__ = ("_block", "_input", "_keywords")

    def __init__(
        self,
        block: Runnable,
        facts: InputFacts,
        data: BlockInput,
        keywords: dict[str, Any],
        ignore_unknown: bool,
        dry_run: bool = False,
        text: object = None,
    ) -> None:
        """Validates `data`, and completes the `keywords` that `run` will receive.

        Raises InvalidInput, or BlockExecutionError if an automatic credential is not named.
        A dry run needs no credentials. `text` is the JSON that `data` was parsed from, if any.
        """
        if dry_run:
            data = {**data, **_unchecked_references(block.input_schema, data)}
        self._block = block
        self._input = facts.reader.read(data, ignore_unknown=ignore_unknown, text=text)
        self._keywords = keywords
        if facts.automatic_credentials and not dry_run:
            _fill_automatic_credentials(facts.automatic_credentials, data, keywords)

    def start(self, thread: RunThread | None = None) -> AsyncGenerator[Any, None]:
        """Calls `run` and returns what it yields. Closing the result runs the block's `finally`."""
        return open_run(self._block, self._input, self._keywords, thread)

    def output_check(self) -> Callable[[Any], CheckedOutput]:
        """Returns the function that checks and encodes each item that `start` yields."""
        block = self._block
        return output_encoder(block.output_schema, block.block_type is _STANDARD).check

    def output_files(self, for_caller: bool) -> "OutputFiles | None":
        """Returns what checks the outputs instead of `output_check`, if they can hold files."""
        if not declares_files(self._block.output_schema):
            return None
        from blockhost.sdk.files.outputs import OutputFiles

        return OutputFiles(self._block.output_schema, self.output_check(), for_caller)

    def checked_value(self, pin: str, value: Any, files: "OutputFiles | None") -> Any:
        """Checks a value that stays in this process, and returns it.

        Only a standard block's value is checked, because no other has to have a JSON form here.
        """
        if pin == "error":
            raise ErrorYielded(error_text(value))
        if self._block.block_type is _STANDARD:
            with host_work():
                _, value, _ = (files.check if files else self.output_check())((pin, value))
        return value


def with_files(admit: Callable[[], T]) -> Awaitable[T]:
    """Calls `admit`, which makes a `BlockRun`, and fetches the files that the input names."""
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
