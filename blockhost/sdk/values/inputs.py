"""Turns a caller's input into an instance of the block's `Input`."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from typing import Any

import msgspec
from pydantic import AliasChoices, AliasPath
from pydantic.fields import FieldInfo
from pydantic_core import SchemaValidator, ValidationError

from blockhost.model.text import excerpt
from blockhost.model.violations import MAX_VIOLATIONS, Violation, pointer, summarize
from blockhost.sdk.errors import InvalidInput
from blockhost.sdk.values.class_cache import class_cache
from blockhost.sdk.values.core_schemas import core_schema_of, descendants
from blockhost.sdk.values.input_rules import may_need_json_mode, wire_validator, written_floats
from blockhost.sdk.values.json_text import parse_with_digits
from blockhost.sdk.values.schema_class import SchemaClass
from blockhost.sdk.values.secret_inputs import SecretFinder
from blockhost.sdk.values.validation_errors import Sample, from_errors, suggestion, without_secrets

# Pydantic spends microseconds and hundreds of bytes on each fault, and an input can hold millions.
_MAX_FAULTS_EXAMINED = 20_000


class InputReader:
    """Validates inputs for one schema as pydantic does JSON, with base64 and finite numbers."""

    def __init__(self, schema_class: SchemaClass) -> None:
        self._class = schema_class
        self._schema = core_schema_of(schema_class)
        self._validator = wire_validator(self._schema, fail_fast=True)
        self._validate: Callable[[Any], Any] = self._validator.validate_python
        self._has_decimals = any(
            node.get("type") == "decimal" for node in descendants(self._schema)
        )
        if may_need_json_mode(self._schema):
            self._validate = self._validate_in_either_mode
        self._secrets = SecretFinder(self._schema)
        self.has_secrets = self._secrets.has_secrets

        config = schema_class.model_config
        by_name = bool(config.get("populate_by_name") or config.get("validate_by_name"))
        fields = schema_class.__pydantic_fields__
        self._field_of = {
            key: name for name, field in fields.items() for key in _keys(name, field, by_name)
        }
        self._known = frozenset(self._field_of)
        self._optional = {k for k, name in self._field_of.items() if not fields[name].is_required()}
        self._references = tuple(schema_class.get_credentials_fields())
        self._allows_extras = config.get("extra") == "allow"
        self._has_own_check = schema_class._overrides("validate_data")

    def read(self, data: dict[str, Any], ignore_unknown: bool = False, text: object = None) -> Any:
        """Returns the model for `data`, or raises InvalidInput.

        If `data` was parsed from JSON, pass that `text`, so that a Decimal gets all its digits.
        """
        if self._has_decimals and isinstance(text, str | bytes):
            return self._read_with_digits(data, ignore_unknown, text)
        if not self._has_own_check:
            return self._build(data, ignore_unknown)
        repaired = dict(data)
        try:
            complaint = self._class.validate_data(repaired)
        except MemoryError:
            raise
        except Exception as error:
            complaint = f"{type(error).__name__}: {error}"
        model = self._build(repaired, ignore_unknown)
        if complaint:
            raise _invalid([self._complaint(complaint, data)])
        return model

    def check(self, data: dict[str, Any], exempt: Iterable[str] = ()) -> None:
        """Raises InvalidInput for a fault in any field but the exempt ones."""
        skipped = {pointer([name])[1:] for name in exempt}
        try:
            self._build(data, ignore_unknown=True)
        except InvalidInput as error:
            kept = [v for v in error.violations if v.path[1:].partition("/")[0] not in skipped]
            if kept:
                raise _invalid(kept) from None

    def secret_values(self, data: dict[str, Any]) -> list[str]:
        """Returns the texts of `secret`, SecretStr and BlockSecret inputs, at any depth."""
        return self._secrets.texts(data)

    def _read_with_digits(
        self, data: dict[str, Any], ignore_unknown: bool, text: str | bytes
    ) -> Any:
        noted, written = parse_with_digits(text)
        # The host may have replaced some of the inputs, such as the credentials.
        data = {key: noted[key] if noted.get(key, ...) == v else v for key, v in data.items()}
        token = written_floats.set(written)
        try:
            return self.read(data, ignore_unknown=ignore_unknown)
        finally:
            written_floats.reset(token)

    def _validate_in_either_mode(self, data: dict[str, Any]) -> Any:
        try:
            return self._validator.validate_python(data)
        except ValidationError:
            with suppress(Exception):  # The first error is reported, and `data` may not be JSON.
                text = msgspec.json.encode(data)
                if msgspec.json.decode(text) == data:
                    return self._validator.validate_json(text)
            raise

    def _build(self, data: dict[str, Any], ignore_unknown: bool) -> Any:
        violations: list[Violation] = []
        if not (self._allows_extras or self._known.issuperset(data)):
            if not ignore_unknown:
                violations = self._unknown_keys(data)
            if violations or self._class.model_config.get("extra") == "forbid":
                data = {key: data[key] for key in self._field_of if key in data}
        if self._optional or self._references:
            data = self._without_absent(data)
        try:
            model = self._validate(data)
            if not violations:
                return model
        except ValidationError as error:
            violations += self._explain(error, data)
        except MemoryError:
            raise
        except Exception as error:  # One of the block's own validators failed on this input.
            violations.append(self._complaint(f"{type(error).__name__}: {error}", data))
        # Raising outside `except` leaves no link to pydantic's error, which quotes the input.
        raise _invalid(violations)

    def _without_absent(self, data: dict[str, Any]) -> dict[str, Any]:
        """Drops nulls that should select a default, and credential references with no id."""
        absent = []
        for key, value in data.items():
            if value is None and key in self._optional:
                absent.append(key)
        for key in self._references:
            value = data.get(key)
            if type(value) is dict and not value.get("id"):
                absent.append(key)
        return {key: value for key, value in data.items() if key not in absent} if absent else data

    def _unknown_keys(self, data: dict[str, Any]) -> list[Violation]:
        unknown = islice((key for key in data if key not in self._known), MAX_VIOLATIONS)
        return [
            Violation(pointer([key]), f"Unknown input; {suggestion(key, self._field_of)}")
            for key in unknown
        ]

    def _explain(self, error: ValidationError, data: dict[str, Any]) -> list[Violation]:
        """Returns the violations behind an error.

        The first validation stops at a collection's first bad item, so this validates again to find
        the following ones.
        """
        mask = self._masker(data)
        found: list[Violation] = []
        try:
            sample = Sample(data, _MAX_FAULTS_EXAMINED)
            self._thorough.validate_python(sample.data)
        except ValidationError as more:
            genuine = filter(sample.is_genuine, more.errors(include_url=False))
            found = from_errors(genuine, sample.data, mask)
        except Exception:  # A validator that the first pass never reached has failed.
            pass
        if error.error_count() <= _MAX_FAULTS_EXAMINED:
            paths = {violation.path for violation in found}
            first = from_errors(error.errors(include_url=False), data, mask)
            found += [violation for violation in first if violation.path not in paths]
        return found or [Violation("", f"{error.error_count()} values are invalid")]

    @cached_property
    def _thorough(self) -> SchemaValidator:
        return wire_validator(self._schema, fail_fast=False)

    def _masker(self, data: dict[str, Any]) -> Callable[[str], str]:
        secrets = cache(lambda: self.secret_values(data))  # Most messages need no masking.
        return lambda message: without_secrets(message, secrets())

    def _complaint(self, message: object, data: dict[str, Any]) -> Violation:
        return Violation("", excerpt(self._masker(data)(str(message)), 1000))


@class_cache
def input_reader(schema_class: SchemaClass) -> InputReader:
    """Returns the schema's reader, which is built once."""
    return InputReader(schema_class)


def _invalid(violations: list[Violation]) -> InvalidInput:
    return InvalidInput(f"Invalid input: {summarize(violations)}", violations[:MAX_VIOLATIONS])


def _keys(name: str, field: FieldInfo, by_name: bool) -> list[str]:
    alias = field.validation_alias or field.alias
    if alias is None:
        return [name]
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    keys = [str(choice.path[0]) if isinstance(choice, AliasPath) else choice for choice in choices]
    return [*keys, name] if by_name else keys
