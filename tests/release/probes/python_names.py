"""Prints, as JSON, each name that a program can import and what that name is.

This runs as a script against any version of blockhost, so it uses public names only. It never
reports the module in which an object is defined, since that is free to change. Its arguments are
the modules of AutoGPT's to describe beside blockhost's own.
"""

import ast
import dataclasses
import enum
import functools
import importlib
import inspect
import json
import sys
import textwrap
import typing

import pydantic
import typing_extensions
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper
from google.protobuf.message import Message

from blockhost.testing import load_blocks

MODULES = [
    "blockhost",
    "blockhost.client",
    "blockhost.testing",
    "blockhost.v1.blockhost_pb2",
    "blockhost.v1.blockhost_pb2_grpc",
]
# The special methods that a program reaches through syntax or a built-in function.
OPERATORS = {
    f"__{name}__"
    for name in """add aenter aexit aiter anext await bool call contains enter exit getattr getitem
    iadd iter len next setitem""".split()  # noqa: SIM905
}
# Programs receive these objects and never build them, so their constructors are private.
RECEIVED_ONLY = {
    "blockhost.File",
    "blockhost.Resource",
    "blockhost.StreamedResponse",
    "blockhost.client.AsyncBatch",
    "blockhost.client.AsyncDownload",
    "blockhost.client.AsyncStream",
    "blockhost.client.Batch",
    "blockhost.client.Download",
    "blockhost.client.Host",
    "blockhost.client.Stream",
    "blockhost.testing.LoadError",
    "blockhost.testing.RunError",
}
IMPLEMENTATION_BASES = {"ABC", "ReprEnum", "object"}
Parameter = inspect.Parameter


class Source(str):
    """Text that `inspect.Signature` prints without quotes."""

    __repr__ = str.__str__


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] == "blockhost"


def default_text(value):
    """Returns a default as Python source, or `...` if it is no plain value."""
    if value is Parameter.empty:
        return value
    if isinstance(value, enum.Enum):
        return Source(f"{type(value).__name__}.{value.name}")
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        return Source("...")
    return Source(repr(value))


def signature_text(parameters):
    """Returns the parameters without annotations, and without names that no caller can use."""
    unnamed = {Parameter.VAR_POSITIONAL: "args", Parameter.VAR_KEYWORD: "kwargs"}
    plain = [
        Parameter(unnamed.get(each.kind, each.name), each.kind, default=default_text(each.default))
        for each in parameters
    ]
    return str(inspect.Signature(plain))


def keyword(name, default):
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default)


def keys_as_keywords(typed_dict):
    required = [keyword(name, Parameter.empty) for name in sorted(typed_dict.__required_keys__)]
    return required + [keyword(name, ...) for name in sorted(typed_dict.__optional_keys__)]


def describe_function(function, skip=0):
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    last = parameters[-1].annotation if parameters else None
    if typing.get_origin(last) in (typing.Unpack, typing_extensions.Unpack):
        parameters[-1:] = keys_as_keywords(*typing.get_args(last))
    if inspect.isasyncgenfunction(function):
        kind = "async generator"
    else:
        kind = "async def" if inspect.iscoroutinefunction(function) else "def"
    return f"{kind} {signature_text(parameters)}"


def describe_constructor(cls):
    written = is_ours(cls.__init__) and describe_function(cls.__init__, skip=1)
    if issubclass(cls, pydantic.BaseModel) and written in (False, "def (**kwargs)"):
        parameters = [
            keyword(name, Parameter.empty if field.is_required() else field.default)
            for name, field in cls.model_fields.items()
        ]
        return f"def {signature_text(parameters)}"
    if typing_extensions.is_typeddict(cls):
        return f"def {signature_text(keys_as_keywords(cls))}"
    return written or ("def (*args)" if issubclass(cls, BaseException | str) else "def ()")


@functools.cache
def assigned_attributes(cls):
    """Returns the attributes that the class's own source declares, or assigns to `self`."""
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    except (OSError, TypeError):  # A class that was built at run time has no source.
        return set()
    declared = {node.target.id for node in definition.body if isinstance(node, ast.AnnAssign)}
    return declared | {
        node.attr
        for node in ast.walk(definition)
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    }


def describe_member(cls, name):
    member = inspect.getattr_static(cls, name, None)
    abstract = "abstract " * (name in getattr(cls, "__abstractmethods__", ()))
    if isinstance(member, classmethod | staticmethod):
        return f"{abstract}static {describe_function(getattr(cls, name))}"
    if inspect.isfunction(member):
        return abstract + describe_function(member, skip=1)
    frozen = dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen
    frozen = frozen or getattr(cls, "model_config", {}).get("frozen")
    if frozen or (isinstance(member, property) and member.fset is None):
        return f"{abstract}read-only attribute"
    return "attribute"


def describe_members(cls):
    if issubclass(cls, Message):
        return {field.name: "attribute" for field in cls.DESCRIPTOR.fields}
    names = set()
    for base in filter(is_ours, cls.__mro__):
        names |= vars(base).keys() | assigned_attributes(base)
    names -= {"model_config", "model_post_init"}  # pydantic adds these to each model.
    public = sorted(name for name in names if name in OPERATORS or not name.startswith("_"))
    members = {name: describe_member(cls, name) for name in public}
    if issubclass(cls, enum.Enum):
        members |= {name: f"member {each.value!r}" for name, each in cls.__members__.items()}
    else:
        members["__init__"] = describe_constructor(cls)
    return members


def describe_class(cls, public_classes):
    """Names the ancestors that a program can name too, as it would in `except` or `isinstance`."""
    bases = [
        public_classes[base].rpartition(".")[2] if base in public_classes else base.__name__
        for base in cls.__mro__[1:]
        if base in public_classes or not is_ours(base)
    ]
    return " ".join(["class", *sorted(set(bases) - IMPLEMENTATION_BASES)])


def exports(module_name):
    """Yields each public name of a module with its value, leaving out what does not import."""
    try:
        module = importlib.import_module(module_name)
    except ImportError:
        return
    yield module_name, module
    names = getattr(module, "__all__", None) or [
        name
        for name, value in vars(module).items()
        if not (name.startswith(("_", "GRPC_")) or inspect.ismodule(value))
    ]
    for name in sorted(names):
        try:
            value = getattr(module, name)
        except (AttributeError, ImportError):
            continue
        yield f"{module_name}.{name}", value
        if module_name == "blockhost" and inspect.ismodule(value):  # Such as `state`.
            for member in value.__all__:
                yield f"{module_name}.{name}.{member}", getattr(value, member)


def describe(modules):
    values = {name: value for module in modules for name, value in exports(module)}
    classes = {}
    for name, value in values.items():
        if inspect.isclass(value) and is_ours(value) and not typing.get_origin(value):
            classes.setdefault(value, name)
    facts = {}
    for name, value in values.items():
        members = {}
        if name in modules:
            facts[name] = "module"
        elif inspect.isclass(value) and value in classes:
            if classes[value] != name:
                facts[name] = f"same as {classes[value]}"
                continue
            facts[name] = "class" if issubclass(value, Message) else describe_class(value, classes)
            members = describe_members(value)
            if name in RECEIVED_ONLY:
                del members["__init__"]
        elif isinstance(value, EnumTypeWrapper):
            facts[name] = "value"
            members = {key: f"member {number}" for key, number in value.items()}
        elif inspect.isroutine(value) and is_ours(value):
            facts[name] = describe_function(value)
        else:
            facts[name] = "value"
        facts |= {f"{name}.{member}": fact for member, fact in members.items()}
    return facts


if __name__ == "__main__":
    load_blocks()  # From here on, AutoGPT's modules can be imported.
    print(json.dumps(describe([*MODULES, *sys.argv[1:]])))
