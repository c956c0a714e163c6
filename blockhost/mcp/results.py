"""Builds a tool's result from the outputs of a run, and from its failure."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import jsonschema_rs
import msgspec
from mcp import types

from blockhost.client import AsyncClient, CallError, ClientError, Output, RunError
from blockhost.mcp import schemas
from blockhost.mcp.attachments import Attachments
from blockhost.mcp.credentials import ID_KEY, without_id_keys
from blockhost.model.files import has_files, is_reference, map_files
from blockhost.model.flatten import Schema, property_schema
from blockhost.v1 import blockhost_pb2 as pb

Pins = dict[str, list[Any]]


async def result_of(
    client: AsyncClient, block: pb.Block, outputs: Sequence[Output], room: int, failure: str
) -> types.CallToolResult:
    """Returns the result of a run. `room` is how many bytes of stored files it may attach."""
    if failure and not outputs:
        return tool_error(failure)
    schema = schemas.output_schema(block)
    pins = _by_pin(schema, outputs, float)
    attachments = Attachments(room)
    # The structured result rounds long decimals, and JavaScript its large integers too. The text
    # keeps each number as the host wrote it.
    exact = attachments.take_data_uris(_by_pin(schema, outputs, msgspec.Raw))
    text = msgspec.json.encode(exact).decode()
    await attachments.take_files(client, _references(block, pins))
    if failure:
        text = f"{failure}\nThe outputs until then: {text}"
        return types.CallToolResult(
            content=[types.TextContent(text=text), *attachments.content], is_error=True
        )
    fitting = _fitting(schema, pins)
    for name in pins:
        if left := len(pins[name]) - len(fitting[name]):
            attachments.note(
                f'The structured result lacks {left} of the values of "{name}". '
                "They do not fit its schema, which can happen when a secret is redacted."
            )
    return types.CallToolResult(
        content=[types.TextContent(text=text), *attachments.content], structured_content=fitting
    )


def tool_error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


def is_about_a_credential(error: ClientError) -> bool:
    return isinstance(error, RunError) and error.code.startswith("CREDENTIAL_")


def explain(error: ClientError, block: pb.Block | None = None) -> str:
    """Returns what the model is told about a failure or a refusal."""
    if not isinstance(error, RunError):
        is_known = not block or (isinstance(error, CallError) and (error.refused or error.not_sent))
        return f"{error}\n{'Nothing ran.' if is_known else 'The tool may have run.'}"
    lines = [str(error)]
    if block and is_about_a_credential(error):
        # The host's message has the credential's id, and may say where it is kept.
        lines = [f"{error.code}: the credential that the operator gave this tool cannot be used."]
        inputs = [each.discriminator for each in block.credential_fields if each.discriminator]
        if inputs and error.code == "CREDENTIAL_REJECTED":
            lines.append(f"It may serve only some values of: {', '.join(inputs)}.")
    # The message has only the first few violations.
    violations = (f"{each.path}: {each.message}" for each in error.violations if each.path)
    lines += [line for line in violations if line not in error.message]
    if error.retryable:
        wait = f" after {error.retry_after:g} seconds" if error.retry_after else ""
        lines.append(f"Calling it again{wait} may succeed.")
    return "\n".join(lines)


def _by_pin(schema: Schema, outputs: Sequence[Output], parse_float: Callable[[str], Any]) -> Pins:
    parse = json.JSONDecoder(parse_float=parse_float).decode
    pins: Pins = {name: [] for name in schema["properties"]}
    for output in outputs:
        value = parse(output.json)
        value = without_id_keys(value) if ID_KEY in output.json else value
        pins.setdefault(output.name, []).append(value)
    return pins


def _references(block: pb.Block, pins: Pins) -> list[str]:
    """Returns the references in those places where the block declares a file."""
    schema = json.loads(block.output_schema_json)
    found: dict[str, None] = {}

    def note(text: str, _: bool) -> str:
        if is_reference(text):
            found[text] = None
        return text

    for name in schema.get("properties", ()) if has_files(schema) else ():
        for value in pins.get(name, ()):
            map_files(property_schema(schema, name), value, note)
    return list(found)


def _fitting(schema: Schema, pins: Pins) -> Pins:
    """Leaves out the values for which a client would reject the whole result."""
    fits = jsonschema_rs.Draft202012Validator({**schema, "required": []}).is_valid
    return {
        name: values if fits({name: values}) else [v for v in values if fits({name: [v]})]
        for name, values in pins.items()
    }
