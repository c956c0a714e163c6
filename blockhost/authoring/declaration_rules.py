"""The rules for what a block declares: its id, descriptions, fields and fixture."""

import ast
import re
import uuid
from collections.abc import Iterator
from typing import Annotated, Any, get_args

from pydantic import TypeAdapter, ValidationError

from blockhost.authoring.findings import Finding
from blockhost.authoring.subject import Field, Subject
from blockhost.fixtures.mocks import unknown_mocks
from blockhost.fixtures.running import MalformedFixture, missing_part, read_fixture
from blockhost.sdk.block import BlockType
from blockhost.sdk.credential_fields import is_credentials_field_name
from blockhost.sdk.values.validation_errors import suggestion

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_SECRET_NAME = re.compile(
    r"token|(\w+_)?(api_?key|password|secret|(secret|private)_key|(access|auth|api|bot)_token)"
)
_OUTSIDE_WORLD = re.compile(
    r"Requests|urlopen|(requests|httpx)\.(get|post|put|patch|delete|request|(Async)?Client|Session)"
    r"|aiohttp\.(ClientSession|request)|smtplib\.SMTP\w*|socket\.(socket|create_connection)"
    r"|urllib\.request\.urlopen|subprocess\.(run|Popen|call|check_\w+)"
)


def identity(subject: Subject) -> Iterator[Finding]:
    block, place = subject.block, subject.argument("id")
    fix = f'write a fixed UUID, such as id="{uuid.uuid4()}"'
    # The description comes from another process, so this also finds an id made at import.
    if block.id != subject.description.id:
        yield subject.finding(place, "error", "id", "its id is new each time it is loaded", fix)
    elif not _UUID.fullmatch(block.id):
        yield subject.finding(place, "warning", "id", f"its id {block.id!r} is not a UUID", fix)
    if not block.categories:
        place, fix = subject.argument("categories"), "pass categories={BlockCategory.TEXT} or such"
        yield subject.finding(place, "warning", "category", "it has no category", fix)


def descriptions(subject: Subject) -> Iterator[Finding]:
    if not subject.description.description.strip():
        place, fix = subject.argument("description"), 'pass description="..." with one sentence'
        yield subject.finding(place, "warning", "description", "it has no description", fix)
    for field in subject.inputs + subject.outputs:
        if not (field.info.description or "").strip():
            maker = "CredentialsField" if is_credentials_field_name(field.name) else "SchemaField"
            problem, fix = f"{field} has no description", f'write {maker}(description="...")'
            yield subject.finding(field.place, "warning", "description", problem, fix)


def defaults(subject: Subject) -> Iterator[Finding]:
    for field in subject.inputs:
        info = field.info
        if info.is_required():
            if type(None) in get_args(info.annotation):
                problem = f"{field} may be None but is required"
                fix = "give it default=None, or take None out of its type"
                yield subject.finding(field.place, "warning", "default", problem, fix)
        elif reason := _bad_default(field):
            problem = f"{field} would refuse its own default: {reason}"
            fix = "add `| None` to its type" if info.default is None else "change the default"
            yield subject.finding(field.place, "warning", "default", problem, fix)


def _bad_default(field: Field) -> str:
    info = field.info
    if info.default_factory or is_credentials_field_name(field.name):
        return ""
    kind: Any = Annotated[info.annotation, *info.metadata] if info.metadata else info.annotation
    try:
        TypeAdapter(kind).validate_python(info.default)
    except ValidationError as error:
        return error.errors()[0]["msg"]
    except Exception:  # The type cannot be validated outside its model.
        pass
    return ""


def error_pin(subject: Subject) -> Iterator[Finding]:
    for field in subject.outputs:
        if field.name == "error" and field.info.annotation is not str:
            problem = 'the output "error" is not a str, and a yield on it always ends the run'
            fix = "give data another pin, such as not_found, and leave error to the base class"
            yield subject.finding(field.place, "warning", "error-pin", problem, fix)


def secret_inputs(subject: Subject) -> Iterator[Finding]:
    for field in subject.inputs:
        if _SECRET_NAME.fullmatch(field.name.lower()) and field.info.annotation not in (bool, int):
            problem = f"{field} looks like a secret that every caller has to hold"
            fix = "declare a credential: `credentials: CredentialsMetaInput = CredentialsField()`"
            extra = field.info.json_schema_extra
            is_marked = isinstance(extra, dict) and extra.get("secret")
            yield subject.finding(
                field.place, "note" if is_marked else "warning", "secret", problem, fix
            )


def fixture(subject: Subject) -> Iterator[Finding]:
    for argument, problem, fix in _fixture_faults(subject):
        yield subject.finding(subject.argument(argument), "warning", "fixture", problem, fix)


def _fixture_faults(subject: Subject) -> Iterator[tuple[str, str, str]]:
    block = subject.block
    if missing := missing_part(block):
        fix = 'pass test_input={...} and test_output=[("pin", value)]'
        yield "test_input", f"it has {missing}", fix
        return
    try:
        parts = read_fixture(block)
    except MalformedFixture as error:
        yield error.part, "its fixture cannot be run", str(error)
        return
    for mock in unknown_mocks(block, parts.mocks):
        yield "test_mock", mock.message, "mock a method of the block, or remove the entry"
    for field in subject.description.credential_fields:
        if field.required and field.name not in parts.credentials:
            problem = f'its fixture has no credential for "{field.name}"'
            yield "test_credentials", problem, "pass a made-up one as test_credentials"
    pins = subject.description.output_schema.get("properties", {}).keys() - {"error"}
    for pin, _ in parts.outputs:
        if pin == "error":
            fix = "test a failure with blockhost.testing.run_block"
            yield "test_output", 'its fixture expects "error", which is never an output', fix
        elif isinstance(pin, str) and pin not in pins and block.block_type is BlockType.STANDARD:
            problem = f'its fixture expects "{pin}", which Output does not declare'
            yield "test_output", problem, suggestion(pin, sorted(pins))
    if not parts.mocks and (call := _outside_call(subject)):
        fix = "make that call in a method of its own, and name the method in test_mock"
        yield "test_mock", f"it calls {call}, and its fixture mocks nothing", fix


def _outside_call(subject: Subject) -> str:
    calls = (ast.unparse(node.func) for _, node in subject.nodes if isinstance(node, ast.Call))
    return next(filter(_OUTSIDE_WORLD.fullmatch, calls), "")


RULES = (identity, descriptions, defaults, error_pin, secret_inputs, fixture)
