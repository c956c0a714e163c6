"""The inputs that name a credential. They hold a reference, never a secret."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, Generic, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic.fields import FieldInfo
from typing_extensions import TypeVar

from blockhost.sdk.provider_names import ProviderName

CredentialsType = Literal["api_key", "oauth2", "user_password", "host_scoped"]

ProviderT = TypeVar("ProviderT", bound=str, default=ProviderName)
TypeT = TypeVar("TypeT", bound=CredentialsType, default=CredentialsType)


def _describe_reference(schema: dict[str, Any], model: type[Any]) -> None:
    schema.pop("description", None)  # The class's docstring is for authors, not for callers.
    schema["credentials_provider"] = [_plain(name) for name in model.allowed_providers()]
    schema["credentials_types"] = list(model.allowed_cred_types())


class CredentialsMetaInput(BaseModel, Generic[ProviderT, TypeT]):
    """The type of a credentials field: `CredentialsMetaInput[Literal["acme"], Literal["api_key"]]`.

    Without parameters it takes any provider and any type.
    """

    model_config = ConfigDict(json_schema_extra=_describe_reference)

    id: str
    title: str | None = None
    provider: ProviderT
    type: TypeT

    @field_validator("provider", mode="before")
    @classmethod
    def _read_member_name(cls, provider: Any) -> Any:
        if isinstance(provider, str) and provider.startswith("ProviderName."):
            return provider.removeprefix("ProviderName.").lower()
        return provider

    @classmethod
    def allowed_providers(cls) -> tuple[Any, ...]:
        return _literal_values(cls.model_fields["provider"].annotation)

    @classmethod
    def allowed_cred_types(cls) -> tuple[CredentialsType, ...]:
        return _literal_values(cls.model_fields["type"].annotation)


def _literal_values(annotation: Any) -> tuple[Any, ...]:
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return tuple(value for member in get_args(annotation) for value in _literal_values(member))


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, Enum) else value


def CredentialsField(
    required_scopes: Iterable[str] = (),
    *older: Iterable[str],
    discriminator: str | None = None,
    discriminator_mapping: Mapping[Any, Any] | None = None,
    discriminator_values: Iterable[Any] | None = None,
    title: str | None = None,
    description: str | None = None,
    **kwargs: Any,
) -> Any:
    """Declares an input called `credentials` or `*_credentials`. A default makes it optional.

    `discriminator` names the input whose value selects the provider in `discriminator_mapping`.
    With no mapping, that input is a URL which a host-scoped credential must match.
    """
    # The older signature was (provider, supported_credential_types, required_scopes).
    provider = kwargs.pop("provider", None)
    types = kwargs.pop("supported_credential_types", None)
    if older or (types is not None and provider is None and isinstance(required_scopes, str)):
        provider, types = required_scopes, older[0] if older else types
        required_scopes = older[1] if len(older) > 1 else ()

    # Sets are sorted so that a schema is the same in every process.
    extra: dict[str, Any] = {}
    if provider is not None:
        extra["credentials_provider"] = _sorted(provider)
    if types is not None:
        extra["credentials_types"] = _sorted(types)
    if scopes := _sorted(required_scopes or ()):
        extra["credentials_scopes"] = scopes
    if discriminator is not None:
        extra["discriminator"] = discriminator
    if discriminator_mapping is not None:
        extra["discriminator_mapping"] = {
            _plain(value): _plain(name) for value, name in discriminator_mapping.items()
        }
    if discriminator_values is not None:
        extra["discriminator_values"] = _sorted(discriminator_values)
    extra.update(kwargs.pop("json_schema_extra", None) or {})
    return Field(title=title, description=description, json_schema_extra=extra, **kwargs)


def _sorted(values: Iterable[Any]) -> list[Any]:
    return sorted(map(_plain, [values] if isinstance(values, str) else values), key=str)


class CredentialsFieldInfo(BaseModel):
    """What one credentials field accepts. An empty set of providers or types allows any."""

    model_config = ConfigDict(populate_by_name=True, defer_build=True)

    provider: frozenset[ProviderName] = Field(alias="credentials_provider")
    supported_types: frozenset[CredentialsType] = Field(alias="credentials_types")
    required_scopes: frozenset[str] | None = Field(default=None, alias="credentials_scopes")
    discriminator: str | None = None
    discriminator_mapping: dict[str, ProviderName] | None = None
    discriminator_values: set[Any] = Field(default_factory=set)
    is_auto_credential: bool = False
    input_field_name: str | None = None

    def discriminate(self, discriminator_value: Any) -> Self:
        """Returns this field, narrowed to the provider that the discriminator's value selects."""
        if not (self.discriminator and self.discriminator_mapping):
            return self
        provider = self.discriminator_mapping.get(_plain(discriminator_value))
        if provider is None:
            raise ValueError(
                f"No provider is known for {self.discriminator} {discriminator_value!r}"
            )
        return self.model_copy(update={"provider": frozenset([provider])})


def is_credentials_field_name(field_name: str) -> bool:
    return field_name == "credentials" or field_name.endswith("_credentials")


def reference_to(credential: object) -> dict[str, Any]:
    """Returns the value of a credentials field that names this credential."""
    return {key: getattr(credential, key, None) for key in ("id", "provider", "type", "title")}


def is_reference_type(annotation: Any) -> bool:
    return isinstance(annotation, type) and CredentialsMetaInput in annotation.__mro__


def check_credentials_field(owner: str, name: str, field: FieldInfo) -> None:
    """Checks that a field has the name of a credential if and only if it has the type of one."""
    annotation: Any = field.annotation
    if not is_credentials_field_name(name):
        if is_reference_type(annotation):
            raise KeyError(
                f"{owner}.{name} is a CredentialsMetaInput, "
                f"so it must be called credentials or {name}_credentials"
            )
        return
    if not is_reference_type(annotation):
        raise TypeError(
            f"{owner}.{name} must be annotated with CredentialsMetaInput, or have another name. "
            "To make a credential optional, give it a default and leave out `| None`"
        )
    extra: dict[str, Any] = field.json_schema_extra if type(field.json_schema_extra) is dict else {}
    providers = extra.get("credentials_provider", annotation.allowed_providers())
    if len(providers) > 1 and not extra.get("discriminator"):
        raise TypeError(
            f"{owner}.{name} allows several providers, so its CredentialsField needs a "
            "discriminator: the input that chooses between them"
        )
