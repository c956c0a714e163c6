"""The schemas that are the same on every host."""

from collections.abc import Iterable

from blockhost.model.context import RunContext
from blockhost.model.flatten import Schema
from blockhost.model.outcome import ErrorCode
from blockhost.model.run import RefusalReason
from blockhost.server.http.run_request import LOG_LEVELS, MAX_SECONDS

COMPONENTS = "#/components/schemas/"

TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
OBJECT: Schema = {"type": "object", "additionalProperties": True}
COUNT: Schema = {"type": "integer", "format": "int64"}
_NUMBER: Schema = {"type": "number", "format": "double"}
SECONDS: Schema = {**_NUMBER, "minimum": 0, "maximum": MAX_SECONDS}


def ref(name: str) -> Schema:
    return {"$ref": COMPONENTS + name}


def about(description: str, schema: Schema) -> Schema:
    return {**schema, "description": description}


def record(**properties: Schema) -> Schema:
    """Returns an object that has all of these properties. Later hosts may add others."""
    return {"type": "object", "properties": properties, "required": list(properties)}


def options(properties: dict[str, Schema]) -> Schema:
    """Returns an object that has any of these properties, and no others."""
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _map(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def _or_null(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


def _code(names: Iterable[str]) -> Schema:
    # With an enum, a generated client would fail to read a code that a later host has added.
    return about(f"Branch on this. It is one of {', '.join(names)}, or a later addition.", TEXT)


def output(name: Schema, value: Schema) -> Schema:
    schema = record(name=name, value=value)
    text = "A secret was replaced by [REDACTED], so the value may not fit its type."
    schema["properties"]["redacted"] = about(text, FLAG)
    return schema


def run_request(input: Schema, credentials: Schema | None) -> Schema:
    """Returns the body of a run. `credentials` is None for a block that takes none."""
    secrets = {
        "credentials": about("The id of a credential for each field.", credentials or {}),
        "inline_credentials": about(
            "For each field, an object of `provider`, `type` and the credential's own fields.",
            _map(OBJECT),
        ),
    }
    return options(
        {
            "input": input,
            **(secrets if credentials else {}),
            "context": ref("RunContext"),
            "timeout": about("Seconds after which the run ends with TIMEOUT.", SECONDS),
            "approved": about("Lets a sensitive action go ahead.", FLAG),
            "validate_only": about("Checks the input and credentials, and runs nothing.", FLAG),
            "schema_digest": about("Ends the run with SCHEMA_MISMATCH if it differs.", TEXT),
            "log_level": ref("LogLevel"),
            "heartbeat_interval": about("Seconds of silence before a heartbeat event.", SECONDS),
            "idempotency_key": about("The block runs at most once for this key.", TEXT),
            "skip_outputs": about(
                "Leaves out the first outputs of a run that has a key.", {**COUNT, "minimum": 0}
            ),
        }
    )


def run_answer(one_output: Schema) -> Schema:
    return record(
        run_id=TEXT, outputs=_list(one_output), error=_or_null(ref("RunError")), usage=ref("Usage")
    )


SHARED: dict[str, Schema] = {
    "Refusal": record(
        error=record(code=_code(reason.name for reason in RefusalReason), message=TEXT)
    ),
    "RunRequest": run_request(OBJECT, _map(TEXT)),
    "RunContext": options(
        dict.fromkeys(RunContext.__struct_fields__, TEXT)
        | {"graph_version": {"type": "integer", "format": "int32"}}
    ),
    "LogLevel": about(
        "An event stream has the run's logs from this level up.", {**TEXT, "enum": [*LOG_LEVELS]}
    ),
    "RunAnswer": run_answer(ref("Output")),
    "Output": output(TEXT, {}),
    "RunError": record(
        run_id=TEXT,
        code=_code(code.name for code in ErrorCode),
        message=TEXT,
        exception_type=TEXT,
        violations=_list(ref("Violation")),
        retryable=about("The cause is transient.", FLAG),
        retry_after=about("Seconds to wait before a retry.", _or_null(_NUMBER)),
        block_started=about("If false, the block was not called, so a retry is safe.", FLAG),
        usage=ref("Usage"),
    ),
    "Violation": record(path=about("A JSON Pointer.", TEXT), message=TEXT),
    "Usage": record(
        wall_time=about("In seconds.", _NUMBER),
        output_count=COUNT,
        credits=COUNT,
        input_token_count=COUNT,
        output_token_count=COUNT,
        cache_read_token_count=COUNT,
        cache_creation_token_count=COUNT,
        provider_cost=_or_null(_NUMBER),
        provider_cost_type=TEXT,
    ),
    "RunStatus": record(
        run_id=TEXT,
        block_id=TEXT,
        state={**TEXT, "enum": ["RUNNING", "DONE", "FAILED"]},
        output_count=COUNT,
        error=_or_null(ref("RunError")),
    ),
    "BlockList": record(blocks=_list(ref("Block")), load_failures=_list(ref("LoadFailure"))),
    "Block": record(
        id=TEXT,
        name=TEXT,
        description=TEXT,
        categories=_list(TEXT),
        block_type=TEXT,
        input_schema=OBJECT,
        output_schema=OBJECT,
        schema_digest=TEXT,
        credential_fields=_list(OBJECT),
        costs=_list(OBJECT),
        contributors=_list(TEXT),
        static_output=FLAG,
        is_sensitive_action=FLAG,
        disabled=FLAG,
        webhook=_or_null(OBJECT),
        environment=TEXT,
        limits=_or_null(OBJECT),
    ),
    "LoadFailure": record(path=TEXT, line=COUNT, block=TEXT, message=TEXT),
    "CredentialList": record(credentials=_list(ref("Credential"))),
    "Credential": record(
        id=TEXT, provider=TEXT, type=TEXT, title=TEXT, scopes=_list(TEXT), owner=TEXT
    ),
    "FileInfo": record(ref=TEXT, name=TEXT, media_type=TEXT, size=COUNT, sha256=TEXT),
}
