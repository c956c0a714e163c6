"""A block under review, with the places in its source that findings point at."""

import ast
import inspect
import linecache
import sys
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from pydantic.fields import FieldInfo

from blockhost.authoring.findings import Finding, Level
from blockhost.model.catalog import BlockDescription
from blockhost.sdk.block import Block
from blockhost.sdk.schema import BlockSchema

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Place(NamedTuple):
    path: str
    line: int


class Field(NamedTuple):
    kind: str
    """"input" or "output"."""
    name: str
    info: FieldInfo
    place: Place

    def __str__(self) -> str:
        return f'the {self.kind} "{self.name}"'


class Subject:
    def __init__(self, block: Block, description: BlockDescription) -> None:
        self.block = block
        self.description = description
        self.place = Place(description.path, description.line)
        self.classes = [cls for cls in type(block).__mro__ if cls not in Block.__mro__]
        self.run = inspect.unwrap(block.run)
        self.inputs = self._fields("input", block.input_schema)
        self.outputs = self._fields("output", block.output_schema)

    def finding(self, place: Place, level: Level, rule: str, message: str, fix: str) -> Finding:
        return Finding(*place, self.description.name, level, rule, message, fix)

    def argument(self, name: str) -> Place:
        """Returns where the constructor passes this keyword, or else where it should."""
        calls = [
            (path, node)
            for path, node in self.nodes
            if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "__init__"
        ]
        for path, call in calls:
            for keyword in call.keywords:
                if keyword.arg == name:
                    return Place(path, keyword.lineno)
        return Place(calls[0][0], calls[0][1].lineno) if calls else self.place

    @cached_property
    def nodes(self) -> list[tuple[str, ast.AST]]:
        """All the code of the block's class and of its bases, with the path of each piece."""
        found = [(_path_of(cls), _class_node(cls)) for cls in self.classes]
        return [(path, node) for path, tree in found if tree for node in ast.walk(tree)]

    @cached_property
    def run_node(self) -> Function | None:
        return function_node(self.run)

    def in_run(self, node: ast.stmt | ast.expr | None = None) -> Place:
        """Returns the place of a node in `run`, or of `run` itself."""
        if self.run_node is None:
            return self.place
        return Place(self.run.__code__.co_filename, (node or self.run_node).lineno)

    def _fields(self, kind: str, schema: type[BlockSchema]) -> list[Field]:
        places = {
            statement.target.id: Place(_path_of(cls), statement.lineno)
            for cls in reversed(schema.__mro__)
            if issubclass(cls, BlockSchema) and not cls.__module__.startswith("blockhost.")
            for statement in getattr(_class_node(cls), "body", ())
            if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
        }
        fields = schema.model_fields.items()
        return [Field(kind, name, info, places.get(name, self.place)) for name, info in fields]


def function_node(function: object) -> Function | None:
    """Returns the `def` statement of a function or method, or None if its source is unknown."""
    code = getattr(function, "__code__", None)
    return _functions_by_line(code.co_filename).get(code.co_firstlineno) if code else None


@cache
def _functions_by_line(path: str) -> dict[int, Function]:
    functions = (node for node in ast.walk(parse(path)) if isinstance(node, Function))
    return {min(part.lineno for part in (node, *node.decorator_list)): node for node in functions}


def own_nodes(function: ast.AST | None) -> Iterator[ast.AST]:
    """Yields the nodes of a function, without those of the functions and classes inside it."""
    for node in ast.iter_child_nodes(function) if function else ():
        if not isinstance(node, Function | ast.Lambda | ast.ClassDef):
            yield node
            yield from own_nodes(node)


def _path_of(cls: type) -> str:
    return getattr(sys.modules.get(cls.__module__), "__file__", None) or ""


def _class_node(cls: type) -> ast.AST | None:
    node: ast.AST | None = parse(_path_of(cls))
    for name in cls.__qualname__.replace(".<locals>", "").split("."):
        node = _definitions(node).get(name) if node else None
    return node


@cache
def _definitions(scope: ast.AST) -> dict[str, ast.AST]:
    parts = (scope, *own_nodes(scope))
    children = (child for part in parts for child in ast.iter_child_nodes(part))
    return {node.name: node for node in children if isinstance(node, Function | ast.ClassDef)}


@cache
def parse(path: str) -> ast.Module:
    """Returns the syntax tree of a block's file, or an empty one if it cannot be read."""
    # The importer has put the text that it executed into linecache.
    try:
        return ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):
        return ast.parse("")
