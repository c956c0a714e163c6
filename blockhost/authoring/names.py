"""Follows the names in a block's code to the author's functions and to libraries.

A name is looked up in the module that uses it, so an alias hides nothing, and an author's own class
is not mistaken for a library's.
"""

import ast
import functools
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType

from blockhost.authoring.subject import Subject, function_node
from blockhost.model.module_names import in_package

_CACHE = type(functools.cache(len))


def functions_of(subject: Subject) -> Iterator[tuple[FunctionType, bool]]:
    """Yields the block's methods and the author's functions that they name, and which are cached.

    What a resource's factory calls is left out, because that is the right place for a model.
    """
    homes = {cls.__module__ for cls in subject.classes}
    members = {name: v for cls in reversed(subject.classes) for name, v in vars(cls).items()}
    pending, seen = [(members.get(name), False) for name in ("run", "__init__")], set()
    while pending:
        value, is_cached = pending.pop()
        while type(value) is not FunctionType or hasattr(value, "__wrapped__"):
            is_cached = is_cached or type(value) is _CACHE
            if (value := _inside(value)) is None:
                break
        if type(value) is not FunctionType or (value, is_cached) in seen:
            continue
        seen.add((value, is_cached))
        if value.__module__ in homes or in_package(value.__module__ or ""):
            yield value, is_cached
            for node in ast.walk(function_node(value) or ast.Pass()):
                match node:
                    case ast.Attribute(ast.Name("self" | "cls"), name):
                        pending.append((members.get(name), is_cached))
                    case ast.Name() | ast.Attribute():
                        pending.append((value_of(node, value), is_cached))


def _inside(value: object) -> object:
    """Returns the function that a decorator has wrapped, or None."""
    if type(value) in (FunctionType, _CACHE, staticmethod, classmethod):
        return getattr(value, "__wrapped__", None)
    if type(value) in (property, functools.cached_property):
        return getattr(value, "fget", None) or getattr(value, "func", None)
    return None


def local_names(function: FunctionType) -> tuple[str, ...]:
    return function.__code__.co_varnames + function.__code__.co_cellvars


def local_imports(nodes: list[ast.AST]) -> dict[str, str]:
    """Returns the full name of each thing that a function imports for itself."""
    names = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                root = alias.name.partition(".")[0]
                names[alias.asname or root] = alias.name if alias.asname else root
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
    return names


def value_of(node: ast.expr, function: FunctionType) -> object:
    """Returns the global, or the member of a module, that the expression names, or None."""
    match node:
        case ast.Name(name) if name not in local_names(function):
            return function.__globals__.get(name)
        case ast.Attribute(owner, name):
            module = value_of(owner, function)
            return vars(module).get(name) if type(module) is ModuleType else None
    return None


def library_name(node: ast.expr, function: FunctionType, imports: dict[str, str]) -> str:
    """Returns the dotted name of what a library provides, or "" for anything else."""
    root, dot, rest = ast.unparse(node).partition(".")
    value = value_of(ast.Name(root), function)
    if root in imports:
        name = imports[root]
    elif issubclass(type(value), ModuleType):
        name = vars(value).get("__name__", "")
    elif type(value) is FunctionType or issubclass(type(value), type):
        name = f"{value.__module__}.{getattr(value, '__name__', root)}"
    else:
        return ""
    is_library = not in_package(name) and name.partition(".")[0] not in sys.stdlib_module_names
    return name + dot + rest if is_library and "(" not in rest else ""
