"""Decides whether a credential fits a block's credentials field."""

from collections.abc import Iterable

from blockhost.model.catalog import BlockDescription, CredentialField
from blockhost.model.credentials import Entry
from blockhost.model.host_patterns import host_matches


def objection(
    block: BlockDescription, field: CredentialField, entry: Entry, choice: str | None = None
) -> str:
    """Returns why the block cannot use this credential for the field, or "" if it can.

    `choice` is the value that a run gives to the field's discriminator. Without it, the answer
    says whether the credential could serve any run.
    """
    allowed = entry.allowed_blocks
    if allowed and block.name not in allowed and block.id not in allowed:
        return "it is not allowed for this block; see `blockhost vault set --allow-block`"
    problem = field_objection(field, entry.provider, entry.type, entry.scopes)
    return problem or _choice_objection(field, entry, choice)


def field_objection(field: CredentialField, provider: str, type: str, scopes: Iterable[str]) -> str:
    """Returns why the field takes no credential of this kind, or "" if it does."""
    if field.providers and provider not in field.providers:
        return f'its provider is "{provider}", and the block takes {_either(field.providers)}'
    if field.types and type not in field.types:
        return f'its type is "{type}", and the block takes {_either(field.types)}'
    if type == "oauth2" and (missing := sorted({*field.scopes} - {*scopes})):
        return f"it lacks the scopes {', '.join(missing)}"
    return ""


def _choice_objection(field: CredentialField, entry: Entry, choice: str | None) -> str:
    if field.discriminator_mapping and choice is not None:
        provider = field.discriminator_mapping[choice]
        if entry.provider != provider:
            return f'its provider is "{entry.provider}", and "{choice}" needs "{provider}"'
    elif field.discriminator and entry.host and choice and not host_matches(entry.host, choice):
        return (
            f'it is only for {entry.host}, which the input "{field.discriminator}" does not match'
        )
    return ""


def _either(options: list[str]) -> str:
    return " or ".join(f'"{option}"' for option in options)
