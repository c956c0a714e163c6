"""The part of `BlockSchema` that this package uses.

`BlockSchema` validates and describes itself through this package, so the package cannot import it.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

from pydantic import ConfigDict
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema


class _Schema(Protocol):
    model_config: ClassVar[ConfigDict]
    __pydantic_fields__: ClassVar[dict[str, FieldInfo]]

    @classmethod
    def model_json_schema(cls, *, schema_generator: type[GenerateJsonSchema]) -> dict[str, Any]: ...

    @classmethod
    def jsonschema(cls) -> dict[str, Any]: ...

    @classmethod
    def validate_data(cls, data: dict[str, Any]) -> str | None: ...

    @classmethod
    def get_credentials_fields(cls) -> Mapping[str, type]: ...

    @classmethod
    def _overrides(cls, method: str) -> bool: ...


SchemaClass = type[_Schema]
"""A subclass of `BlockSchema`."""
