"""What changed between two catalogues, and whether it breaks the callers of the first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from blockhost.contracts.diff_schemas import Comparison, Gap, Reason, field_step
from blockhost.contracts.export import Contract, Credential
from blockhost.contracts.shapes import canonical, same_value

# For each side and reason: the words when it breaks callers, and those for the opposite change.
_WORDS = {
    ("input", Reason.VALUES): ("no longer accepts {}", "now also accepts {}"),
    ("input", Reason.FIELD): ("was removed", "is new and optional"),
    ("input", Reason.NEW_DEMAND): ("is new and required", "is no longer required"),
    ("input", Reason.OPTIONAL): ("is now required", "is no longer required"),
    ("pin", Reason.VALUES): ("may now give {}", "no longer gives {}"),
    ("pin", Reason.FIELD): ("was removed", "is new"),
    ("pin", Reason.NEW_DEMAND): ("may now be missing", "is now always present"),
    ("pin", Reason.OPTIONAL): ("may now be missing", "is now always present"),
}
_UNCLEAR = "has other rules under {}, which cannot be shown to be safe"


@dataclass(frozen=True)
class Change:
    block: str
    message: str
    breaking: bool


@dataclass(frozen=True)
class Diff:
    changes: list[Change]
    new_digests: list[str]
    """The blocks whose digest changed. Callers that pin it get SCHEMA_MISMATCH."""


Finding = tuple[bool, str]
"""Whether it breaks callers, and what it is."""


def diff(old: list[Contract], new: list[Contract]) -> Diff:
    changes, new_digests = [], []
    successors = _successors(old, new)
    for before in old:
        after = successors.get(before.id)
        if after is None:
            changes.append(Change(before.name, "the block was removed", True))
            continue
        found = dict.fromkeys(_block_changes(before, after))
        changes += [Change(before.name, message, breaking) for breaking, message in found]
        if before.schema_digest != after.schema_digest:
            new_digests.append(before.name)
    kept = {block.id for block in successors.values()}
    changes += [Change(each.name, "the block is new", False) for each in new if each.id not in kept]
    return Diff(sorted(changes, key=lambda change: change.block), new_digests)


def _successors(old: list[Contract], new: list[Contract]) -> dict[str, Contract]:
    """Maps each old block's id to its new version.

    That is the new block with the same id, or else the one with the same name and a new id.
    """
    old_ids = {block.id for block in old}
    by_id = {block.id: block for block in new}
    by_name = {block.name: block for block in new if block.id not in old_ids}
    return {
        block.id: successor
        for block in old
        if (successor := by_id.get(block.id) or by_name.get(block.name))
    }


def _block_changes(old: Contract, new: Contract) -> Iterator[Finding]:
    if old.id != new.id:
        yield True, f"its id changed from {canonical(old.id)} to {canonical(new.id)}"
    if old.name != new.name:
        yield True, f"it was renamed to {new.name}, so calls by name will not find it"
    if old.disabled != new.disabled:
        yield new.disabled, "it is now disabled" if new.disabled else "it is no longer disabled"
    if new.is_sensitive_action and not old.is_sensitive_action:
        yield True, "it is now a sensitive action, and needs approval"
    if old.is_sensitive_action and not new.is_sensitive_action:
        yield False, "it no longer needs approval"
    if old.block_type == "STANDARD" != new.block_type:
        yield True, f"its type is now {new.block_type}, so its outputs are no longer checked"
    elif old.block_type != new.block_type:
        yield False, f"its type changed from {old.block_type} to {new.block_type}"
    if old.static_output != new.static_output:
        yield False, f"static_output is now {canonical(new.static_output)}"
    if old.costs != new.costs:
        yield False, "its costs changed"
    yield from _webhook_changes(old, new)
    yield from _credential_changes(old, new)
    yield from _schema_changes("input", _inputs(old), _inputs(new))
    yield from _default_changes(_inputs(old), _inputs(new))
    yield from _schema_changes("pin", _pins(old), _pins(new))


def _webhook_changes(old: Contract, new: Contract) -> Iterator[Finding]:
    """Reports changes that invalidate the webhooks which callers have registered.

    A block that becomes a trigger is reported by its type. An export of the first release has
    triggers without a `webhook`, so nothing can be said about those.
    """
    if old.webhook and new.webhook:
        for name, before in vars(old.webhook).items():
            if (after := getattr(new.webhook, name)) != before:
                change = f"from {canonical(before)} to {canonical(after)}"
                yield True, f"its webhook's {name} changed {change}"
    elif old.webhook and not new.block_type.startswith("WEBHOOK"):
        yield True, "it is no longer a trigger"


def _inputs(block: Contract) -> dict[str, Any]:
    """Returns the input schema without the credentials, which the host fills in."""
    schema, hidden = dict(block.input_schema), block.references
    schema["properties"] = {
        name: part for name, part in schema.get("properties", {}).items() if name not in hidden
    }
    schema["required"] = [name for name in schema.get("required", ()) if name not in hidden]
    return schema


def _pins(block: Contract) -> dict[str, Any]:
    """Returns the output schema without `required`, since a pin fires any number of times."""
    definitions = block.output_schema.get("$defs", {})
    return {"type": "object", "properties": block.pins, "$defs": definitions}


def _schema_changes(side: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[Finding]:
    # The new block must accept every old input, and callers must expect every new output.
    inner, outer = (old, new) if side == "input" else (new, old)
    lost = Comparison(inner, outer, side == "input").gaps(inner, outer)
    gained = Comparison(outer, inner, side == "input").gaps(outer, inner)
    for gap in lost:
        words = _UNCLEAR if gap.reason is Reason.UNCLEAR else _WORDS[side, gap.reason][0]
        yield True, _sentence(side, gap, words)
    said = {gap.path for gap in lost if gap.reason in (Reason.FIELD, Reason.NEW_DEMAND)}
    for gap in gained:
        if gap.reason is not Reason.UNCLEAR and gap.path not in said:
            yield False, _sentence(side, gap, _WORDS[side, gap.reason][1])


def _sentence(side: str, gap: Gap, words: str) -> str:
    path = "".join(gap.path).removeprefix(".")
    return f"{f'{side} `{path}`' if path else f'the {side}'} {words.format(gap.what)}"


def _default_changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Finding]:
    """Reports the defaults that changed. It omits the values, since one may be a secret."""
    for name, before in old["properties"].items():
        both = [before, new["properties"].get(name)]
        defaults = [each["default"] for each in both if type(each) is dict and "default" in each]
        if len(defaults) == 2 and not same_value(*defaults):
            yield False, f"input `{field_step(name)[1:]}` has another default"


def _credential_changes(old: Contract, new: Contract) -> Iterator[Finding]:
    before = {each.name: each for each in old.credential_fields}
    after = {each.name: each for each in new.credential_fields}
    for name in before | after:
        found: list[Finding]
        if name not in after:
            found = [(True, "was removed")]
        elif name not in before:
            required = after[name].required
            found = [(required, f"is new and {'required' if required else 'optional'}")]
        else:
            found = list(_changes_within(before[name], after[name]))
        yield from ((breaking, f"credential `{name}` {words}") for breaking, words in found)


def _changes_within(old: Credential, new: Credential) -> Iterator[Finding]:
    if old.required != new.required:
        yield new.required, "is now required" if new.required else "is no longer required"
    yield from _choice_changes("provider", old.providers, new.providers)
    yield from _choice_changes("type", old.types, new.types)
    for scope in sorted({*old.scopes} ^ {*new.scopes}):
        needed = scope in new.scopes
        yield needed, f"{'now' if needed else 'no longer'} needs the scope {canonical(scope)}"
    if old.input_field != new.input_field:
        yield True, f"is now named in the input `{new.input_field or new.name}`"
    if not new.discriminator:
        if old.discriminator:
            yield False, f"no longer depends on the input `{old.discriminator}`"
        return
    mappings = (old.discriminator_mapping, new.discriminator_mapping)
    if old.discriminator != new.discriminator or bool(mappings[0]) != bool(mappings[1]):
        yield True, f"must now match the input `{new.discriminator}`"
        return
    for value, provider in mappings[0].items():
        if mappings[1].get(value) != provider:
            choice = f"`{new.discriminator}` is {canonical(value)}"
            yield True, f"no longer takes the provider {canonical(provider)} when {choice}"


def _choice_changes(noun: str, old: list[str], new: list[str]) -> Iterator[Finding]:
    """Reports the changes to a list of accepted names. An empty list accepts any name."""
    if old and new:
        for name in sorted({*old} ^ {*new}):
            lost = name in old
            yield lost, f"{'no longer' if lost else 'now also'} takes the {noun} {canonical(name)}"
    elif new:
        yield True, f"now takes only the {noun} {' or '.join(map(canonical, new))}"
    elif old:
        yield False, f"now takes any {noun}"
