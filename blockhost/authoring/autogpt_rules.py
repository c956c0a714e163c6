"""The rules that say why AutoGPT would not load a block that works here."""

import inspect
import os
import re
from collections.abc import Iterator

from blockhost.authoring.findings import AUTOGPT, Finding
from blockhost.authoring.subject import Place, Subject
from blockhost.sdk.block import Block
from blockhost.sdk.provider_names import ProviderName
from blockhost.sdk.providers.registry import AutoRegistry

Objection = tuple[Place, str, str]

_ID_LENGTH = 36
_MAX_DEPTH = 2
_BUILT_IN = {member.value for member in ProviderName}


def objections(subject: Subject) -> Iterator[Finding]:
    for rule in (_names, _form, _fields, _providers):
        for place, reason, fix in rule(subject):
            yield subject.finding(place, "note", AUTOGPT, f"AutoGPT would refuse it: {reason}", fix)


def _names(subject: Subject) -> Iterator[Objection]:
    name, module = subject.description.name, subject.description.module
    if not name.endswith("Block"):
        yield subject.place, "its name does not end in Block", f"call it {name}Block"
    if not re.fullmatch(r"[a-z0-9_.]+", module):
        fix = "name its file and folders in lower-case letters, digits and underscores"
        yield subject.place, f"its module is called {module}", fix
    if module.startswith("backend.blocks.examples."):
        fix = "move it, or set enable_example_blocks there"
        yield subject.place, "it is in the folder `examples`", fix
    if len(subject.block.id) != _ID_LENGTH:
        yield subject.argument("id"), f"its id is not {_ID_LENGTH} characters long", "use a UUID"


def _form(subject: Subject) -> Iterator[Objection]:
    if inspect.isgeneratorfunction(subject.run):
        yield subject.in_run(), "run is not async", "write `async def run`"
    if _depth(type(subject.block)) > _MAX_DEPTH:
        reason = "it is three or more levels below Block, and so counts as its own duplicate"
        yield subject.place, reason, "merge its base classes, or make one a mixin"
    for base in subject.classes[1:]:
        name = base.__name__
        is_block = name.endswith("Block") and not inspect.isabstract(base)
        if issubclass(base, Block) and not (is_block or name.endswith("Base")):
            reason = f"its base class {name} would be taken for a block"
            yield subject.place, reason, "end that name in Base"


def _depth(cls: type) -> int:
    bases = [base for base in cls.__bases__ if issubclass(base, Block)]
    return 1 + max(map(_depth, bases)) if bases else 0


def _fields(subject: Subject) -> Iterator[Objection]:
    for field in subject.inputs + subject.outputs:
        info = field.info
        if info.json_schema_extra is None:
            yield field.place, f"{field} is not a SchemaField", "declare it with SchemaField(...)"
        if field.kind == "input" and info.annotation is bool and type(info.default) is not bool:
            yield field.place, f"{field} is a bool with no default", "give it default=False"
        if field.kind == "output" and field.name == "error" and info.annotation is not str:
            yield field.place, f"{field} is not a str", "annotate it with str"


def _providers(subject: Subject) -> Iterator[Objection]:
    places = {field.name: field.place for field in subject.inputs}
    for field in subject.description.credential_fields:
        place = places.get(field.input_field or field.name, subject.place)
        if not field.providers:
            fix = 'write CredentialsMetaInput[Literal["provider"], Literal["api_key"]]'
            yield place, f'"{field.name}" names no provider', fix
        elif not _BUILT_IN.intersection(field.providers):
            for name in field.providers:
                if fault := _provider_fault(name):
                    yield place, f'the provider "{name}" {fault[0]}', fault[1]


def _provider_fault(name: str) -> tuple[str, str] | None:
    provider = AutoRegistry.get_provider(name)
    if provider is None:
        return "is unknown to it", "register the provider with ProviderBuilder"
    if not provider.supported_auth_types:
        return "has no auth type", "call with_api_key, or set the OAuth client's variables"
    if oauth := provider.oauth_config:
        variables = (oauth.client_id_env_var, oauth.client_secret_env_var)
        if not all(map(os.environ.get, variables)):
            return "has no OAuth client", f"set {' and '.join(variables)} there"
    return None


RULES = (objections,)
