"""The rules for what a block's code does. They read the code and never run it."""

import ast
import inspect
from collections.abc import Iterator

from blockhost.authoring.findings import Finding, Level
from blockhost.authoring.subject import Function, Place, Subject, own_nodes
from blockhost.engine.execution import CONTEXT_KEYWORDS
from blockhost.model.redaction import SECRET_FIELDS
from blockhost.sdk.block import BlockType
from blockhost.sdk.signatures import parameters_of
from blockhost.sdk.values.validation_errors import suggestion

_KEYWORDS = {*CONTEXT_KEYWORDS, "user_context"}
_LOG_CALLS = {"print", "debug", "info", "warning", "error", "exception", "critical", "log"}


def signature(subject: Subject) -> Iterator[Finding]:
    place = subject.in_run()
    parameters = list(parameters_of(subject.block.run).values())
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        problem, fix = "run does not accept **kwargs", "add **kwargs: the context arrives in it"
        yield subject.finding(place, "error", "run", problem, fix)
    if not parameters or parameters[0].kind is inspect.Parameter.VAR_KEYWORD:
        problem, fix = "run does not take its input", "write run(self, input_data, **kwargs)"
        yield subject.finding(place, "error", "run", problem, fix)
    passed = _KEYWORDS | {field.name for field in subject.description.credential_fields}
    # A decorator may supply parameters of its own.
    for parameter in parameters[1:] if subject.run == subject.block.run else ():
        is_named = parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        if is_named and parameter.default is parameter.empty and parameter.name not in passed:
            problem = f'run requires "{parameter.name}", which it is never passed'
            fix = "name it after a credentials field or a context keyword, or give it a default"
            yield subject.finding(place, "error", "run", problem, fix)


def yields(subject: Subject) -> Iterator[Finding]:
    run, nodes = subject.run, list(own_nodes(subject.run_node))
    returns = [node for node in nodes if isinstance(node, ast.Return) and node.value]
    fix = 'write `yield "pin", value` for each output'
    if inspect.isgeneratorfunction(run):
        for node in returns:
            problem = "run returns a value, which nobody gets"
            yield subject.finding(subject.in_run(node), "warning", "run", problem, fix)
    elif subject.run_node and not inspect.isasyncgenfunction(run):
        # A plain function may hand on a generator that another one makes.
        delegates = any(isinstance(n.value, ast.Call | ast.GeneratorExp) for n in returns)
        if inspect.iscoroutinefunction(subject.block.run) or not delegates:
            yield subject.finding(subject.in_run(), "error", "run", "run never yields", fix)


def pins(subject: Subject) -> Iterator[Finding]:
    declared = subject.description.output_schema.get("properties", {}).keys() - {"error"}
    level: Level = "error" if subject.block.block_type is BlockType.STANDARD else "warning"
    for node in own_nodes(subject.run_node):
        match node:
            case ast.Yield(ast.Tuple([pin, _])):
                for name in sorted(_literals(pin) - declared - {"error"}):
                    problem = f'run yields "{name}", which Output does not declare'
                    fix = f"declare it, or rename it; {suggestion(name, sorted(declared))}"
                    yield subject.finding(subject.in_run(node), level, "pin", problem, fix)
            case ast.Yield(None | ast.Constant() | ast.Dict() | ast.JoinedStr() | ast.Tuple()):
                problem, fix = "run yields what is not a pair", 'write `yield "pin", value`'
                yield subject.finding(subject.in_run(node), "error", "pin", problem, fix)


def _literals(node: ast.expr) -> set[str]:
    match node:
        case ast.Constant(str(text)):
            return {text}
        case ast.IfExp(_, first, second):
            return _literals(first) | _literals(second)
    return set()


def secrets(subject: Subject) -> Iterator[Finding]:
    for path, function in subject.nodes:
        if isinstance(function, Function):
            for node, problem, fix in _secret_faults(function):
                yield subject.finding(Place(path, node.lineno), "warning", "secret", problem, fix)


def _secret_faults(function: Function) -> Iterator[tuple[ast.expr | ast.stmt, str, str]]:
    holders: set[str] = set()
    for node in own_nodes(function):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=value):
                holders = holders | {name} if _shows_secret(value, holders) else holders - {name}
            case ast.FormattedValue(ast.Attribute(ast.Name(owner), name)) if (
                owner.endswith("credentials") and name in SECRET_FIELDS
            ):
                problem = f"{owner}.{name} is only asterisks in a string"
                yield node, problem, "read it with .get_secret_value() where it is sent"
            case ast.Yield() | ast.Raise() | ast.Call():
                verb, values = _published(node)
                if any(_shows_secret(value, holders) for value in values):
                    yield node, f"a secret is {verb}", "use it only in the call that needs it"


def _published(node: ast.AST) -> tuple[str, list[ast.expr]]:
    match node:
        case ast.Yield(ast.expr() as value):
            return "yielded", [value]
        case ast.Raise(ast.Call(args=arguments)):
            return "put in an error", arguments
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments) if name in _LOG_CALLS:
            return "logged", arguments
    return "", []


def _shows_secret(node: ast.AST | None, holders: set[str]) -> bool:
    """Returns whether the expression contains a secret's text.

    `holders` are the variables that do. A call's result, such as a hash, is taken to contain none.
    """
    match node:
        case ast.Call(ast.Attribute(attr="get_secret_value" | "auth_header")):
            return True
        case ast.Name(name):
            return name in holders
        case (
            ast.FormattedValue()
            | ast.JoinedStr()
            | ast.BinOp()
            | ast.Tuple()
            | ast.List()
            | ast.Dict()
        ):
            return any(_shows_secret(child, holders) for child in ast.iter_child_nodes(node))
    return False


RULES = (signature, yields, pins, secrets)
