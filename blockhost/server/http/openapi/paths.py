"""The operations that are the same on every host, and the form of one that runs a block."""

from typing import Any

from blockhost.model.flatten import Schema
from blockhost.server.http.call import EVENT_STREAM, JSON
from blockhost.server.http.openapi.types import COUNT, OBJECT, SECONDS, TEXT, ref

Part = dict[str, Any]

_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_EVENTS = {EVENT_STREAM: {"schema": TEXT}}
_REFUSALS = {
    "400": ("Invalid", "The request is malformed."),
    "401": ("Unauthenticated", "The token is missing or wrong."),
    "403": ("Denied", "The caller lacks the right, or the request came from another origin."),
    "404": ("NotFound", "There is no such thing."),
    "409": ("Conflict", "The idempotency key belongs to another request."),
    "413": ("TooLarge", "The request is over a limit."),
    "503": ("Unavailable", "The host is busy or stopping. Send the request again later."),
}


def _answer(description: str, schema: Schema, other_types: Part | None = None) -> Part:
    content = {JSON: {"schema": schema}, **(other_types or {})}
    return {"description": description, "content": content}


RESPONSES = {name: _answer(text, ref("Refusal")) for name, text in _REFUSALS.values()}
RESPONSES["Unavailable"]["headers"] = {"Retry-After": {"schema": {"type": "integer"}}}


def _operation(id: str, summary: str, answer: Part, refusals: str, **more: Any) -> Part:
    statuses = ["400", "401", "403", *refusals.split()]
    refused = {each: {"$ref": f"#/components/responses/{_REFUSALS[each][0]}"} for each in statuses}
    responses = {"200": answer, **refused}
    return {"operationId": id, "summary": summary, "tags": ["host"], **more, "responses": responses}


def _parameter(place: str, name: str, description: str, schema: Schema = TEXT) -> Part:
    facts = {"name": name, "in": place, "required": place == "path"}
    return {**facts, "description": description, "schema": schema}


def run_operation(id: str, summary: str, request: Schema, answer: Schema, **more: Any) -> Part:
    done = _answer(f"The run is done. With `Accept: {EVENT_STREAM}`, its events.", answer, _EVENTS)
    body = {"required": True, "content": {JSON: {"schema": request}}}
    operation = _operation(id, summary, done, "404 409 413 503", requestBody=body, **more)
    operation["responses"] |= {
        "422": _answer("The run failed before its block started.", answer),
        "500": _answer("The run failed after its block started.", answer),
    }
    return operation


_BLOCK = _parameter("path", "block", "The block's name or id.")
_KEY = _parameter("path", "key", "The run's idempotency key.")
_REF = _parameter("path", "ref", "The file's reference.")

SHARED_PATHS: dict[str, Part] = {
    "/v1/blocks": {
        "get": _operation(
            "listBlocks",
            "List the blocks, and what failed to load",
            _answer("The catalogue.", ref("BlockList")),
            "",
            parameters=[
                _parameter("query", "category", "Keeps the blocks of this category."),
                _parameter("query", "query", "Keeps the blocks that mention each of these words."),
            ],
        )
    },
    "/v1/blocks/{block}": {
        "get": _operation(
            "getBlock",
            "Describe a block",
            _answer("The block.", ref("Block")),
            "404",
            parameters=[_BLOCK],
        )
    },
    "/v1/blocks/{block}/run": {
        "post": run_operation(
            "run", "Run any block", ref("RunRequest"), ref("RunAnswer"), parameters=[_BLOCK]
        )
    },
    "/v1/credentials": {
        "get": _operation(
            "listCredentials",
            "List the credentials, without their secrets",
            _answer("The credentials.", ref("CredentialList")),
            "404",
            parameters=[
                _parameter("query", "block", "Keeps those that this block could be given."),
                _parameter("query", "user_id", "Keeps those that this user's runs could be given."),
            ],
        )
    },
    "/v1/runs/{key}": {
        "get": _operation(
            "getRun",
            "Say what has become of a run that has an idempotency key",
            _answer(
                f"Its status. With `Accept: {EVENT_STREAM}`, its events.", ref("RunStatus"), _EVENTS
            ),
            "404 503",
            parameters=[
                _KEY,
                _parameter(
                    "query",
                    "skip_outputs",
                    "Leaves this many outputs out of the events.",
                    {**COUNT, "minimum": 0},
                ),
                _parameter("query", "heartbeat_interval", "As in a run's request.", SECONDS),
            ],
        ),
        "delete": _operation(
            "cancelRun",
            "Cancel a run that has an idempotency key",
            _answer("Its status, which may still be RUNNING.", ref("RunStatus")),
            "404 503",
            parameters=[_KEY],
        ),
    },
    "/v1/files": {
        "post": _operation(
            "putFile",
            "Store a file, whose media type is that of the request",
            _answer("The file is stored. Give its `ref` as an input.", ref("FileInfo")),
            "413 503",
            parameters=[_parameter("query", "name", "A label, such as report.pdf.")],
            requestBody={"content": _BYTES},
        )
    },
    "/v1/files/{ref}": {
        "get": _operation(
            "getFile",
            "Read a file",
            {
                "description": "Its bytes, under its own media type.",
                "content": _BYTES | {"*/*": {}},
            },
            "404 503",
            parameters=[_REF],
        ),
        "delete": _operation(
            "deleteFile",
            "Remove a file",
            _answer("The file is gone.", OBJECT),
            "404 503",
            parameters=[_REF],
        ),
    },
}
