"""Decides whether today's commands still take every command line that the release took."""

import json
import math

from tests.release.facts import probe, removals


def describe(tree):
    return probe(tree, "commands.py")


def compare(released, today):
    found = removals(released, today)
    for name, fact in today.items():
        new = json.loads(fact)
        command = name.partition(" -")[0].partition(" <")[0]
        if name in released:
            found += [f"{name} {change}" for change in changes(json.loads(released[name]), new)]
        elif command in released and new.get("required"):
            found.append(f"{name} is new and required")
    return found


def changes(old, new):
    """Yields the ways in which one flag or argument has become incompatible."""
    for key in ("kind", "default"):
        if old.get(key) != new.get(key):
            yield f"changed its {key} from {old.get(key)} to {new.get(key)}"
    if new.get("required") and not old.get("required"):
        yield "is now required"
    if old.get("repeatable") and not new.get("repeatable"):
        yield "can no longer be repeated"
    for variable in old.get("variables", []):
        if variable not in new.get("variables", []):
            yield f"no longer reads {variable}"
    if "choices" in new:
        for choice in old.get("choices", ["any text"]):
            if choice not in new["choices"]:
                yield f"no longer takes {choice}"
        if old.get("any case") and not new.get("any case"):
            yield "no longer takes its choices in any case"
    if new.get("min", -math.inf) > old.get("min", -math.inf):
        yield f"no longer takes less than {new['min']}"
    if new.get("max", math.inf) < old.get("max", math.inf):
        yield f"no longer takes more than {new['max']}"
