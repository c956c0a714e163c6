"""The rules that find a model or a client which should be a `@resource`.

Names are looked up in the module that uses them, so an alias hides nothing, and an author's own
class is not mistaken for a library's.
"""

import ast
import functools
import re
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType

from blockhost.authoring.findings import Finding
from blockhost.authoring.subject import Function, Place, Subject, function_node, own_nodes
from blockhost.model.module_names import in_package
from blockhost.sdk.resources.declaration import Resource, factory_of

# Each pattern matches the library, a dot, and the end of a call's dotted name.
_MODELS = re.compile(
    r"[^.]+\.(.+\.)?(from_pretrained|InferenceSession|SentenceTransformer|CrossEncoder|"
    r"load_model|WhisperModel|YOLO|PaddleOCR|TextEmbedding)"
    r"|(torch(\.jit|\.hub)?|spacy|joblib|tensorflow\.saved_model)\.load"
    r"|transformers\.(.+\.)?pipeline|easyocr\.(.+\.)?Reader|llama_cpp\.(.+\.)?Llama"
    r"|faiss\.(.+\.)?read_index|tokenizers\.(.+\.)?Tokenizer\.from_file"
)
_CLIENTS = re.compile(
    r"(asyncpg|psycopg2?|pymysql|aiomysql|mysql|oracledb|aio_pika)\.(.+\.)?connect(_robust)?"
    r"|[^.]+\.(.+\.)?(create_pool|create_(async_)?engine|\w*ConnectionPool|\w*MongoClient|"
    r"AsyncIOMotorClient|(Async)?Elasticsearch|(AIO)?KafkaProducer|(Async)?QdrantClient)"
    r"|redis\.(.+\.)?(Redis|StrictRedis|from_url)"
)
# These are cheap enough to make in each run, but one that is kept is never closed.
_LIGHT_CLIENTS = re.compile(
    r"(httpx|aiohttp|requests|openai|anthropic)\.(.+\.)?\w*(Client|Session|OpenAI|Anthropic)"
    r"|boto3\.(client|resource)"
)
_CACHE = type(functools.cache(len))
_SEE = "see docs/resources.md"


def resources(subject: Subject) -> Iterator[Finding]:
    for function, is_cached in _functions(subject):
        if node := function_node(function):
            for call, problem, fix in _faults(function, node, is_cached):
                place = Place(function.__code__.co_filename, call.lineno)
                yield subject.finding(place, "warning", "resource", problem, f"{fix}; {_SEE}")


def _functions(subject: Subject) -> Iterator[tuple[FunctionType, bool]]:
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
                        pending.append((_value_of(node, value), is_cached))


def _inside(value: object) -> object:
    """Returns the function that a decorator has wrapped, or None."""
    if type(value) in (FunctionType, _CACHE, staticmethod, classmethod):
        return getattr(value, "__wrapped__", None)
    if type(value) in (property, functools.cached_property):
        return getattr(value, "fget", None) or getattr(value, "func", None)
    return None


def _faults(
    function: FunctionType, tree: Function, is_cached: bool
) -> Iterator[tuple[ast.Call, str, str]]:
    nodes = list(ast.walk(tree))
    kept = _kept_calls(tree, function)
    awaited = {node.value for node in nodes if isinstance(node, ast.Await)}
    statements = {node.value for node in nodes if isinstance(node, ast.Assign)}
    imports = _local_imports(nodes)
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        written, name = ast.unparse(call.func), _full_name(call.func, function, imports)
        if type(declared := _value_of(call.func, function)) is Resource:
            if call in statements and call not in awaited and isinstance(tree, ast.FunctionDef):
                problem = f'resource "{factory_of(declared).name}" is called but not awaited'
                yield call, problem, f"write {written}.get(...) in a function that is not async"
            continue
        is_model, is_client = _MODELS.fullmatch(name), _CLIENTS.fullmatch(name)
        if is_cached or call in kept:
            if is_model or is_client or _LIGHT_CLIENTS.fullmatch(name):
                problem = f"what {written} makes is cached by hand, and is never closed"
                yield call, problem, "make it in a function under @resource"
        elif is_model:
            problem = f"{written} loads a model in every run"
            yield call, problem, "load it once, in a function under @resource"
        elif is_client:
            problem = f"{written} opens new connections in every run"
            yield call, problem, "share a pool, from a function under @resource"


def _kept_calls(tree: Function, function: FunctionType) -> set[ast.AST]:
    """Returns the nodes whose value is stored in a global, a class or a container of either."""
    nodes = list(own_nodes(tree))
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}

    def outlives_run(target: ast.expr) -> bool:
        match target:
            case ast.Name(name):
                return name in declared
            case ast.Subscript(ast.Attribute(ast.Name("self"))):
                return True
            case ast.Attribute(owner) | ast.Subscript(owner):
                root = re.split(r"[.\[]", text := ast.unparse(owner))[0]
                is_global = root in function.__globals__ and root not in _locals(function)
                return is_global or root in ("cls", "type(self)") or "__class__" in text
        return False

    stored = [
        n.value for n in nodes if isinstance(n, ast.Assign) and any(map(outlives_run, n.targets))
    ]
    # The value may pass through a variable on its way, as in `_pools[key] = pool`.
    passed = {value.id for value in stored if isinstance(value, ast.Name)}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) if name in passed:
                stored.append(value)
    return {part for value in stored for part in ast.walk(value)}


def _locals(function: FunctionType) -> tuple[str, ...]:
    return function.__code__.co_varnames + function.__code__.co_cellvars


def _local_imports(nodes: list[ast.AST]) -> dict[str, str]:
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


def _value_of(node: ast.expr, function: FunctionType) -> object:
    """Returns the global, or the member of a module, that the expression names, or None."""
    match node:
        case ast.Name(name) if name not in _locals(function):
            return function.__globals__.get(name)
        case ast.Attribute(owner, name):
            module = _value_of(owner, function)
            return vars(module).get(name) if type(module) is ModuleType else None
    return None


def _full_name(node: ast.expr, function: FunctionType, imports: dict[str, str]) -> str:
    """Returns the dotted name of what a library provides, or "" for anything else."""
    root, dot, rest = ast.unparse(node).partition(".")
    value = _value_of(ast.Name(root), function)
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


RULES = (resources,)
