"""Builds the schema that outputs are checked against, so that what a model accepts, it can send.

It is the published schema, with a mark on each part that JSON Schema judges differently from
pydantic. A value that fails such a part gets pydantic's verdict instead.
"""

from collections.abc import Callable, Set
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic_core import SchemaValidator, core_schema

from blockhost.model.flatten import Schema, subschemas
from blockhost.sdk.credentials import MASK
from blockhost.sdk.values.core_schemas import (
    has_own_serializer,
    is_generic_secret,
    is_pydantics,
    keeps_subclasses,
)
from blockhost.sdk.values.pin_check import Allowance
from blockhost.sdk.values.schema_class import SchemaClass
from blockhost.sdk.values.wire_schema import WireGenerator, generated_pins, output_schema

_RANGE = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
_TEXT = frozenset({"pattern", "minLength", "maxLength"})
_SIZE = frozenset({"minItems", "maxItems", "minProperties", "maxProperties"})


def check_schema(schema_class: SchemaClass) -> tuple[Schema, dict[str, Allowance] | None]:
    """Returns the pins' schema and the allowances by their marks, or None if it is the author's."""
    generator = _Generator(schema_class)
    schema = generated_pins(schema_class, generator)
    return (schema, generator.allowances) if schema else (output_schema(schema_class), None)


def _anything(value: object) -> bool:
    return True


def _verdict(node: Any) -> Callable[[Any], bool]:
    validator = cache(lambda: SchemaValidator(node))
    return lambda value: validator().isinstance_python(value)


class _Generator(WireGenerator):
    def __init__(self, root: SchemaClass) -> None:
        super().__init__()
        self.allowances: dict[str, Allowance] = {}
        self._root: type = root
        self._owner: type = root

    def _allow(
        self, result: Schema, keywords: Set[str] | None, admits: Callable[[Any], bool] = _anything
    ) -> Schema:
        mark = f"x-allowance-{len(self.allowances)}"
        self.allowances[mark] = Allowance(keywords, admits)
        result[mark] = True
        return result

    def generate_inner(self, schema: Any) -> Schema:
        result = super().generate_inner(schema)
        if keeps_subclasses(schema):
            self._allow(result, {"additionalProperties"})
        elif result.get("writeOnly") or is_generic_secret(schema):
            self._allow(result, None, lambda value: value in (MASK, ""))
        elif result.get("uniqueItems"):  # Different secrets have the same mask.
            self._allow(result, {"uniqueItems"}, lambda value: MASK in repr(value))
        return result

    def ser_schema(self, schema: Any) -> Schema | None:
        """Admits any result from a serializer that has no return type."""
        result = super().ser_schema(schema)
        is_authors = has_own_serializer({"serialization": schema}) and not is_pydantics(
            schema.get("function")
        )
        return {} if result is None and is_authors else result

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        result = super().str_schema(schema)
        config = self._config
        if any(schema.get(k, getattr(config, f"str_{k}")) for k in ("to_lower", "to_upper")):
            return self._allow(result, _TEXT)  # The limits held before the case was changed.
        if "pattern" not in schema:
            return result
        engine = schema.get("regex_engine", config.regex_engine)
        pattern = core_schema.str_schema(pattern=schema["pattern"], regex_engine=engine)
        return self._allow(result, {"pattern"}, _verdict(pattern))

    def float_schema(self, schema: core_schema.FloatSchema) -> Schema:
        result = super().float_schema(schema)
        if "multiple_of" not in schema:
            return result
        multiple = core_schema.float_schema(multiple_of=schema["multiple_of"])
        return self._allow(result, {"multipleOf"}, _verdict(multiple))

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        result = super().decimal_schema(schema)
        verdict = _verdict({**schema, "strict": False})
        for form in subschemas(result):
            if not (_RANGE | _TEXT).isdisjoint(form):
                self._allow(form, _RANGE | _TEXT, verdict)
        return result

    def enum_schema(self, schema: core_schema.EnumSchema) -> Schema:
        def is_member(value: Any) -> bool:
            with suppress(Exception):  # A flag, or an enum with `_missing_`, can make new members.
                found = schema["cls"](value).value
                return type(found) is type(value) and bool(found == value)
            return False

        return self._allow(super().enum_schema(schema), {"enum", "const"}, is_member)

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Schema:
        """Admits the default of a model's field, which pydantic never checks: `n: int = None`."""
        result = super().default_schema(schema)
        if self._is_pin():
            return result
        empty: dict[object, object] = {list: [], set: [], tuple: [], dict: {}, str: ""}
        default = result.get("default", empty.get(schema.get("default_factory"), ...))
        return self._allow(
            result, None, lambda value: type(value) is type(default) and value == default
        )

    def function_after_schema(self, schema: core_schema.AfterValidatorFunctionSchema) -> Schema:
        return self._after_validator(super().function_after_schema(schema), schema)

    def function_wrap_schema(self, schema: core_schema.WrapValidatorFunctionSchema) -> Schema:
        return self._after_validator(super().function_wrap_schema(schema), schema)

    def _after_validator(self, result: Schema, schema: Any) -> Schema:
        """Waives the limits of a model's field, if they held only before its validator ran."""
        if not (self._is_pin() or is_pydantics(schema["function"]["function"])):
            for form in [result, *result.get("anyOf", ())]:
                if not (_RANGE | _TEXT | _SIZE).isdisjoint(form):
                    self._allow(form, _RANGE | _TEXT | _SIZE)
        return result

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> Schema:
        """Lets a value fit several members, since a function may be what tells them apart."""
        result = super().tagged_union_schema(schema)
        return {"anyOf" if key == "oneOf" else key: rule for key, rule in result.items()}

    def dict_schema(self, schema: core_schema.DictSchema) -> Schema:
        result = super().dict_schema(schema)
        for values in result.pop("patternProperties", {}).values():  # It may not even compile.
            result["additionalProperties"] = values
        return result

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        return self._within(schema["cls"], lambda: super(_Generator, self).model_schema(schema))

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> Schema:
        return self._within(schema["cls"], lambda: super(_Generator, self).dataclass_schema(schema))

    def _within(self, cls: type, describe: Callable[[], Schema]) -> Schema:
        outer, self._owner = self._owner, cls
        try:
            return describe()
        finally:
            self._owner = outer

    def _is_pin(self) -> bool:
        """Returns whether the type being described is outside every model but the `Output`."""
        return self._owner is self._root
