"""The rule that finds a model or a client which should be a `@resource`."""

import ast
import re
from collections.abc import Iterator
from types import FunctionType
from typing import NamedTuple

from blockhost.authoring.findings import Finding, Level
from blockhost.authoring.names import (
    functions_of,
    library_name,
    local_imports,
    local_names,
    value_of,
)
from blockhost.authoring.subject import Function, Place, Subject, function_node, own_nodes, parse
from blockhost.sdk.resources.declaration import Resource, factory_of

# Each pattern matches the library, a dot, and the end of a call's dotted name.
_MODELS = re.compile(
    r"[^.]+\.(.+\.)?(from_pretrained|InferenceSession|SentenceTransformer|CrossEncoder|"
    r"load_model|WhisperModel|YOLO|PaddleOCR|TextEmbedding)"
    r"|(torch(\.jit|\.hub)?|spacy|joblib|tensorflow\.saved_model)\.load"
    r"|transformers\.(.+\.)?pipeline|easyocr\.(.+\.)?Reader|llama_cpp\.(.+\.)?Llama"
    r"|faiss\.(.+\.)?read_index|tokenizers\.(.+\.)?Tokenizer\.from_file"
)
_POOLS = re.compile(
    r"[^.]+\.(.+\.)?(create_pool|create_(async_)?engine|\w*ConnectionPool|\w*MongoClient|"
    r"AsyncIOMotorClient|(Async)?Elasticsearch|(AIO)?KafkaProducer|(Async)?QdrantClient)"
)
# Making one of these in each run is slower than sharing it, but may well be intended.
_CLIENTS = re.compile(
    r"(asyncpg|psycopg2?|pymysql|aiomysql|mysql|oracledb|aio_pika)\.(.+\.)?connect(_robust)?"
    r"|(httpx|aiohttp|requests|openai|anthropic)\.(.+\.)?\w*(Client|Session|OpenAI|Anthropic)"
    r"|redis\.(.+\.)?(Redis|StrictRedis|from_url)|boto3\.(client|resource)"
)
# For any other library, only the name of a hand-made cache tells what it holds.
_TELLING_NAME = re.compile(r"(?i)(.*[._])?(model|client|pool|connection|pipeline|tokenizer)s?")
_FIX = "make it in a function under @resource"


class _Fault(NamedTuple):
    node: ast.expr | ast.stmt
    level: Level
    problem: str
    fix: str = _FIX


def resources(subject: Subject) -> Iterator[Finding]:
    for function, is_cached in functions_of(subject):
        if tree := function_node(function):
            for fault in (*_calls(function, tree, is_cached), *_made_at_import(function, tree)):
                place = Place(function.__code__.co_filename, fault.node.lineno)
                yield subject.finding(place, fault.level, "resource", fault.problem, fault.fix)


def _calls(function: FunctionType, tree: Function, is_cached: bool) -> Iterator[_Fault]:
    nodes = list(ast.walk(tree))
    stored, imports = _stored_values(tree, function), local_imports(nodes)
    kept = {part for value in stored for part in ast.walk(value)}
    assigned = {node.value for node in nodes if isinstance(node, ast.Assign)}
    is_recognised = False
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        written, name = ast.unparse(call.func), library_name(call.func, function, imports)
        if type(declared := value_of(call.func, function)) is Resource:
            if call in assigned and isinstance(tree, ast.FunctionDef):
                problem = f'resource "{factory_of(declared).name}" is called but not awaited'
                yield _Fault(call, "warning", problem, f"write {written}.get(...) in a plain def")
        elif not (_is_heavy(name) or _CLIENTS.fullmatch(name)):
            continue
        elif is_cached or call in kept:
            yield _Fault(call, "warning", f"what {written} makes is cached by hand")
        else:
            level: Level = "warning" if _is_heavy(name) else "note"
            yield _Fault(call, level, f"{written} is called again in every run")
        is_recognised = True
    caches: dict[ast.expr | ast.stmt, str] = {tree: tree.name} if is_cached else {}
    caches |= {v: name for v, name in stored.items() if isinstance(v, ast.Call | ast.Await)}
    for node, name in () if is_recognised else caches.items():
        if _TELLING_NAME.fullmatch(name):
            yield _Fault(node, "note", f"{name} seems to be a model or a client, cached by hand")


def _is_heavy(name: str) -> bool:
    return bool(_MODELS.fullmatch(name) or _POOLS.fullmatch(name))


def _made_at_import(function: FunctionType, tree: Function) -> Iterator[_Fault]:
    """Finds the models and pools among the globals that the function names."""
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for statement in parse(function.__code__.co_filename).body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=value):
                parts = ast.walk(value) if value and name in used else ()
                for call in (part for part in parts if isinstance(part, ast.Call)):
                    if _is_heavy(library_name(call.func, function, {})):
                        problem = f"{name} is made at every import, even to list the blocks"
                        yield _Fault(call, "warning", problem)


def _stored_values(tree: Function, function: FunctionType) -> dict[ast.expr, str]:
    """Returns the values that are stored in a global or on a class, each with that place's name."""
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
                is_global = root in function.__globals__ and root not in local_names(function)
                return is_global or root in ("cls", "type(self)") or "__class__" in text
        return False

    assignments = [node for node in nodes if isinstance(node, ast.Assign)]
    stored = {
        node.value: ast.unparse(target).partition("[")[0]
        for node in assignments
        for target in filter(outlives_run, node.targets)
    }
    # The value may pass through a variable on its way, as in `_pools[key] = pool`.
    passed = {value.id: place for value, place in stored.items() if isinstance(value, ast.Name)}
    for node in assignments:
        if isinstance(target := node.targets[0], ast.Name) and target.id in passed:
            stored[node.value] = passed[target.id]
    return stored


RULES = (resources,)
