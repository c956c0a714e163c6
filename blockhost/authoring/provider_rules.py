"""The rule that finds a misspelt member of `ProviderName`, which loads like any other."""

import ast
import difflib
from collections.abc import Iterator
from functools import cache

from blockhost.authoring.findings import Finding
from blockhost.authoring.subject import Place, Subject
from blockhost.discovery.importer import installed_sources
from blockhost.model.static_imports import dependencies
from blockhost.sdk.provider_names import ProviderName
from blockhost.sdk.providers.registry import AutoRegistry


def unknown_members(subject: Subject) -> Iterator[Finding]:
    description, sources = subject.description, installed_sources()
    providers = {name for field in description.credential_fields for name in field.providers}
    providers.update([description.webhook.provider] if description.webhook else ())
    own = {Place(path, getattr(node, "lineno", 0)) for path, node in subject.nodes}
    keys = dependencies({description.module}, sources) & sources.keys()
    for source in (sources[key] for key in sorted(keys)):
        for line, name in _unknown_members_in(source.text):
            place, value = Place(source.path, line), name.lower()
            if (place in own or value in providers) and not AutoRegistry.get_provider(value):
                problem = f'ProviderName has no member {name}, so it is taken to be "{value}"'
                near = difflib.get_close_matches(name, ProviderName.__members__, 1, 0.75)
                fix = f"write ProviderName.{near[0]}, or " if near else ""
                fix += f'if the name is right, write ProviderName("{value}")'
                yield subject.finding(place, "warning", "provider", problem, fix)


@cache
def _unknown_members_in(text: bytes) -> list[tuple[int, str]]:
    try:
        nodes = ast.walk(ast.parse(text if b"ProviderName" in text else ""))
    except (SyntaxError, ValueError):
        return []
    return [
        (node.lineno, node.attr)
        for node in nodes
        if isinstance(node, ast.Attribute)
        and node.attr.isupper()
        and node.attr not in ProviderName.__members__
        and ast.unparse(node.value).rpartition(".")[2] == "ProviderName"
    ]


RULES = (unknown_members,)
