"""Declares the fields of a block's schemas."""

from collections.abc import Callable
from typing import Any, ClassVar

from pydantic import Field
from pydantic_core import PydanticUndefined, core_schema


def SchemaField(
    default: Any = PydanticUndefined,
    *,
    default_factory: Callable[[], Any] | None = None,
    title: str | None = None,
    description: str | None = None,
    placeholder: str | None = None,
    advanced: bool | None = None,
    secret: bool = False,
    exclude: bool = False,
    hidden: bool | None = None,
    depends_on: list[str] | None = None,
    ge: float | None = None,
    le: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    discriminator: str | None = None,
    format: str | None = None,
    json_schema_extra: dict[str, Any] | None = None,
) -> Any:
    """Declares an input or an output pin. Without a default it is required, and not `advanced`."""
    if default_factory is None and (default is PydanticUndefined or default is ...):
        advanced = False
    extra = {
        "placeholder": placeholder,
        "secret": secret,
        "advanced": True if advanced is None else advanced,
        "hidden": hidden,
        "depends_on": depends_on,
        "format": format,
        **(json_schema_extra or {}),
    }
    options: dict[str, Any] = {
        "default_factory": default_factory,
        "title": title,
        "description": description,
        "exclude": exclude,
        "ge": ge,
        "le": le,
        "min_length": min_length,
        "max_length": max_length,
        "discriminator": discriminator,
        "json_schema_extra": _without_none(extra),
    }
    return Field(default, **_without_none(options))


def _without_none(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value is not None}


class BlockSecret:
    """Secret text that only `get_secret_value()` reveals. It is `value`, or the setting `key`."""

    STR: ClassVar[str] = "<secret>"

    def __init__(self, key: str | None = None, value: str | None = None) -> None:
        if value is None:
            from blockhost.sdk.settings import Secrets

            value = getattr(Secrets(), key, None) if key else None
            if not isinstance(value, str):
                raise ValueError(f"BlockSecret needs a value: there is no setting called {key!r}")
        self._value = value.strip()

    def get_secret_value(self) -> str:
        return self._value

    def __repr__(self) -> str:
        return self.STR

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        from_text = core_schema.no_info_after_validator_function(
            lambda text: cls(value=text), core_schema.str_schema()
        )
        return core_schema.union_schema(
            [core_schema.is_instance_schema(cls), from_text],
            custom_error_type="string_type",
            serialization=core_schema.plain_serializer_function_ser_schema(lambda _: cls.STR),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return {"type": "string"}


def SecretField(
    value: str | None = None,
    key: str | None = None,
    title: str | None = None,
    description: str | None = None,
    placeholder: str | None = None,
    **kwargs: Any,
) -> Any:
    """Declares a secret input whose default is `value`, or else the setting `key`."""
    return SchemaField(
        BlockSecret(key=key, value=value),
        title=title,
        description=description,
        placeholder=placeholder,
        **{"secret": True, **kwargs},
    )


class _FormattedText(str):
    """Validates as a plain string, and tells a form which widget to show."""

    string_format: ClassVar[str]

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.str_schema()

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return {**handler(schema), "format": cls.string_format}


class MediaFileType(_FormattedText):
    """A file: a data URI, an http(s) URL, or a name in the run's scratch folder."""

    string_format = "file"


class LongTextType(_FormattedText):
    """Text of several lines."""

    string_format = "long-text"


class ShortTextType(_FormattedText):
    """Text of one line."""

    string_format = "short-text"
