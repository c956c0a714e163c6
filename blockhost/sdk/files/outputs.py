"""Gives the files in a run's outputs their references, and stores them before the caller hears."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from blockhost.model import files
from blockhost.model.flatten import property_schema
from blockhost.model.outcome import ErrorCode, Failure, RunFailed
from blockhost.model.text import excerpt
from blockhost.model.violations import Violation, pointer, summarize
from blockhost.sdk import front
from blockhost.sdk.errors import InvalidOutput
from blockhost.sdk.files import exchange
from blockhost.sdk.files.file import File
from blockhost.sdk.values.class_cache import class_cache
from blockhost.sdk.values.not_encodable import NotEncodable
from blockhost.sdk.values.outputs import CheckedOutput
from blockhost.sdk.values.schema_class import SchemaClass
from blockhost.sdk.values.wire_files import file_references
from blockhost.sdk.values.wire_schema import output_schema


class OutputFiles:
    """Serves one run. Call `check` and then `keep` for each output, and `close` in the end."""

    def __init__(
        self, schema: SchemaClass, check: Callable[[Any], CheckedOutput], for_caller: bool
    ) -> None:
        """Without `for_caller`, the outputs stay in this process, and the host stores nothing."""
        self._pins, self._check = _pins_with_files(schema), check
        self._stores = for_caller and front.ask_about_file is not None
        self._found: dict[int, tuple[File, str]] = {}
        self._copies: list[tuple[File, File]] = []

    def check(self, item: Any) -> CheckedOutput:
        """Checks and encodes an item, with a new reference for each file in it."""
        self._found = {}
        token = file_references.set(self._refer)
        try:
            name, _, encoded = checked = self._check(item)
        finally:
            file_references.reset(token)
        if name in self._pins:
            self._reject_plain_strings(name, json.loads(encoded))
        return checked

    def _refer(self, file: Any) -> str:
        if id(file) not in self._found:
            try:
                file.size  # noqa: B018
            except (OSError, ValueError) as error:
                raise NotEncodable(f"the file cannot be read: {error}") from None
            self._found[id(file)] = file, files.new_reference()
        return self._found[id(file)][1]

    def _reject_plain_strings(self, pin: str, value: Any) -> None:
        references = {ref for _, ref in self._found.values()}

        def require_file(text: str, must_be_file: bool) -> str:
            if must_be_file and text not in references:
                problem = f"expected a File, got the string {excerpt(text, 60)!r}"
                faults = [Violation(pointer([pin]), f"{problem}; use File.from_path(path)")]
                raise InvalidOutput(f"Invalid output: {summarize(faults)}", faults)
            return text

        files.map_files(self._pins[pin], value, require_file)

    async def keep(self) -> None:
        """Preserves the files of the last output, which the block may change once it goes on."""
        for file, ref in self._found.values():
            try:
                if self._stores:
                    await exchange.store(file, ref)
                elif file._data is None:
                    self._copies.append((file, await exchange.lasting_copy(file)))
            except (RunFailed, OSError) as error:
                full = Failure(ErrorCode.RESOURCE_LIMIT, "")
                failure = error.failure if isinstance(error, RunFailed) else full
                message = f"cannot store the file {file.name!r}: {error}"
                raise RunFailed(replace(failure, message=message)) from None

    def close(self) -> None:
        """Points the files that stayed in this process at their copies, which outlast the run."""
        for file, copy in self._copies:
            file._arrive(copy)


@class_cache
def _pins_with_files(schema_class: SchemaClass) -> dict[str, dict[str, Any]]:
    schema = output_schema(schema_class)
    pins = {name: property_schema(schema, name) for name in schema.get("properties", {})}
    return {name: pin for name, pin in pins.items() if files.has_files(pin)}
