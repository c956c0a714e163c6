"""Decides whether today's Python names still serve programs written against the release."""

import ast
import re

from tests.release.facts import probe, removals

ALIAS = "same as "
# The older spellings that docs/autogpt.md supports beside its table of modules.
OLDER_MODULES = [
    "autogpt_libs.supabase_integration_credentials_store",
    "autogpt_libs.supabase_integration_credentials_store.types",
    "autogpt_server.data.block",
    "autogpt_server.data.model",
    "prisma.types",
]


def documented_modules(tree):
    """Returns the modules of AutoGPT's that the tree's manual offers."""
    page = (tree / "docs/autogpt.md").read_text(encoding="utf-8")
    table = page.split("## Modules and names\n")[1].split("\n## ")[0]
    listed = re.findall(r"^\| `([\w.]+)` \|", table, re.MULTILINE)
    return [f"backend.{name}" for name in listed] + OLDER_MODULES


def describe(tree, modules):
    return probe(tree, "python_names.py", *modules)


def breaks(released, tree):
    modules = [name for name, fact in released.items() if fact == "module"]
    return compare(released, describe(tree, modules))


def compare(released, today):
    def original(name):
        """Follows a class's second name to its first, under which its members are described."""
        owner, _, member = name.rpartition(".")
        if today.get(owner, "").startswith(ALIAS):
            return f"{original(owner)}.{member}"
        return today[name].removeprefix(ALIAS) if today.get(name, "").startswith(ALIAS) else name

    kept = {name: today[original(name)] for name in released if original(name) in today}
    found = removals(released, kept)
    for name, fact in kept.items():
        if released[name].startswith(ALIAS):
            if original(name) != original(other := released[name].removeprefix(ALIAS)):
                found.append(f"{name} is no longer the same class as {other}")
        else:
            found += [f"{name} {change}" for change in changes(released[name], fact)]
    for name, fact in today.items():
        is_new = not released.get(name, "").startswith("abstract ")
        if fact.startswith("abstract ") and is_new and name.rpartition(".")[0] in released:
            found.append(f"{name} is newly abstract, so existing subclasses cannot be built")
    return found


def changes(old, new):
    """Returns the ways in which one name has become incompatible."""
    old, new = old.removeprefix("abstract "), new.removeprefix("abstract ")
    if old in (new, "value") or (old, new) == ("read-only attribute", "attribute"):
        return []
    if old.startswith("class") and new.startswith("class"):
        return [f"no longer extends {base}" for base in old.split() if base not in new.split()]
    old_kind, _, old_parameters = old.partition(" (")
    new_kind, _, new_parameters = new.partition(" (")
    if old_kind.endswith(("def", "generator")) and new_kind in (old_kind, f"static {old_kind}"):
        return list(signature_changes(f"({old_parameters}", f"({new_parameters}"))
    return [f"was `{old}` and is now `{new}`"]


def parse(signature):
    """Returns the positional names, the keyword names, the defaults and the starred parameters."""
    given = ast.parse(f"def function{signature}: pass").body[0].args
    positional = [each.arg for each in given.posonlyargs + given.args]
    keywords = [each.arg for each in given.args + given.kwonlyargs]
    defaults = [
        *zip(reversed(positional), reversed(given.defaults), strict=False),
        *zip([each.arg for each in given.kwonlyargs], given.kw_defaults, strict=True),
    ]
    starred = {name for name, has in (("*args", given.vararg), ("**kwargs", given.kwarg)) if has}
    return positional, keywords, {n: ast.unparse(value) for n, value in defaults if value}, starred


def signature_changes(old, new):
    """Yields a reason for each call that fitted the old signature and now fails or differs."""
    old_positional, old_keywords, old_defaults, old_starred = parse(old)
    positional, keywords, defaults, starred = parse(new)
    for name in sorted(old_starred - starred):
        yield f"no longer takes {name}"
    successors = set()
    for name in dict.fromkeys(old_positional + old_keywords):
        place = old_positional.index(name) if name in old_positional else None
        # A parameter that could be given only by position may take another name.
        successor = name if name in old_keywords else "".join(positional[place : place + 1])
        successors.add(successor)
        if successor not in (keywords if name in old_keywords else positional):
            yield f"no longer takes `{name}`"
        elif place is not None and positional[place : place + 1] != [successor]:
            yield f"no longer takes `{name}` in position {place + 1}"
        elif name in old_defaults and successor not in defaults:
            yield f"now requires `{name}`"
        elif old_defaults.get(name, "...") not in ("...", defaults.get(successor)):
            before, after = old_defaults[name], defaults[successor]
            yield f"changed the default of `{name}` from {before} to {after}"
    for name in dict.fromkeys(positional + keywords):
        if name not in successors and name not in defaults:
            yield f"now requires `{name}`"
        elif name in positional[len(old_positional) :] and "*args" in old_starred:
            yield f"now gives `{name}` a value that went to *args"
