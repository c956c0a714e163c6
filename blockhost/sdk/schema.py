"""The base classes of a block's `Input` and `Output`."""

from collections.abc import Iterable
from typing import Any, ForwardRef, TypedDict

from pydantic import BaseModel

from blockhost.model.flatten import property_schema
from blockhost.sdk.credential_fields import (
    CredentialsFieldInfo,
    CredentialsMetaInput,
    check_credentials_field,
    is_reference_type,
)
from blockhost.sdk.errors import InvalidInput, InvalidOutput
from blockhost.sdk.fields import SchemaField
from blockhost.sdk.values.class_cache import class_cache
from blockhost.sdk.values.inputs import input_reader
from blockhost.sdk.values.outputs import output_encoder
from blockhost.sdk.values.wire_schema import declared_schema

BlockInput = dict[str, Any]


class AutoCredentialsField(TypedDict):
    """An input whose value names its own credential, under the key `_credentials_id`."""

    field_name: str
    config: dict[str, Any]


class BlockSchema(BaseModel):
    """A pydantic model whose fields are a block's inputs or its output pins."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        for name, field in cls.model_fields.items():
            if not isinstance(field.annotation, ForwardRef):
                check_credentials_field(cls.__qualname__, name, field)

    @classmethod
    def jsonschema(cls) -> dict[str, Any]:
        """Returns the JSON Schema. It has references only where a model is recursive."""
        return _cached_schema(cls)

    @classmethod
    def get_fields(cls) -> set[str]:
        return set(cls.model_fields)

    @classmethod
    def get_required_fields(cls) -> set[str]:
        return {name for name, field in cls.model_fields.items() if field.is_required()}

    @classmethod
    def get_field_schema(cls, field_name: str) -> dict[str, Any]:
        schema = cls.jsonschema()
        if field_name not in schema.get("properties", {}):
            raise ValueError(f"{cls.__qualname__} has no field called {field_name!r}")
        return property_schema(schema, field_name)

    @classmethod
    def validate_data(
        cls, data: BlockInput, exclude_fields: Iterable[str] | None = None
    ) -> str | None:
        """Returns what is wrong with `data` as an input, or None.

        An override runs before each input is read, and may repair `data` in place.
        """
        try:
            input_reader(cls).check(data, exempt=exclude_fields or ())
        except InvalidInput as error:
            return str(error)
        return None

    @classmethod
    def get_mismatch_error(cls, data: BlockInput) -> str | None:
        return cls.validate_data(data)

    @classmethod
    def validate_field(cls, field_name: str, data: Any) -> str | None:
        """Returns what is wrong with `data` as a value of this pin, or None."""
        try:
            output_encoder(cls, True).encode(field_name, data)
        except InvalidOutput as error:
            return str(error)
        return None

    @classmethod
    def get_input_defaults(cls, data: BlockInput) -> BlockInput:
        return data

    @classmethod
    def get_missing_input(cls, data: BlockInput) -> set[str]:
        return cls.get_required_fields() - set(data)

    @classmethod
    def get_missing_links(cls, data: BlockInput, links: Iterable[Any]) -> set[str]:
        return {link.sink_name for link in links} - set(data)

    @classmethod
    def get_credentials_fields(cls) -> dict[str, type[CredentialsMetaInput[Any, Any]]]:
        annotations: dict[str, Any] = {n: f.annotation for n, f in cls.model_fields.items()}
        return {name: kind for name, kind in annotations.items() if is_reference_type(kind)}

    @classmethod
    def get_auto_credentials_fields(cls) -> dict[str, AutoCredentialsField]:
        """Returns the automatic credentials, by the keyword under which `run` receives each."""
        found: dict[str, AutoCredentialsField] = {}
        for name, schema in cls.jsonschema().get("properties", {}).items():
            if config := schema.get("auto_credentials"):
                keyword = config.get("kwarg_name", "credentials")
                if keyword in found:
                    raise ValueError(
                        f"{cls.__qualname__}: {found[keyword]['field_name']} and {name} both pass "
                        f"a credential as {keyword!r}. Give one of them another kwarg_name"
                    )
                found[keyword] = {"field_name": name, "config": config}
        return found

    @classmethod
    def get_credentials_fields_info(cls) -> dict[str, CredentialsFieldInfo]:
        """Returns what each credential may be, by its keyword. Automatic ones are included."""
        found = {}
        for name in cls.get_credentials_fields():
            schema = cls.get_field_schema(cls.model_fields[name].alias or name)
            found[name] = CredentialsFieldInfo.model_validate(schema)
        for keyword, field in cls.get_auto_credentials_fields().items():
            config = field["config"]
            found[keyword] = CredentialsFieldInfo(
                credentials_provider=frozenset(filter(None, [config.get("provider")])),
                credentials_types=frozenset(filter(None, [config.get("type")])),
                credentials_scopes=config.get("scopes") or None,
                is_auto_credential=True,
                input_field_name=field["field_name"],
            )
        return found

    @classmethod
    def _overrides(cls, method: str) -> bool:
        """Returns whether this schema replaces the class method of that name."""
        own = getattr(getattr(cls, method), "__func__", None)
        return own is not getattr(BlockSchema, method).__func__


_cached_schema = class_cache(declared_schema)


class BlockSchemaInput(BlockSchema):
    """The base of a block's `Input`."""


class BlockSchemaOutput(BlockSchema):
    """The base of a block's `Output`. A yield on `error` ends the run as failed."""

    error: str = SchemaField(default="", description="Why the run failed")


class EmptyInputSchema(BlockSchemaInput):
    pass


class EmptyOutputSchema(BlockSchemaOutput):
    pass


EmptySchema = EmptyOutputSchema
