"""The JSON that `run` prints. Values are passed on as text, so that no digit changes."""

import json
from typing import TYPE_CHECKING, Any

from blockhost.cli.messages import plain

if TYPE_CHECKING:
    from blockhost.client import BatchResult, Output, RunError


def output_fields(output: "Output") -> str:
    redacted = ',"redacted":true' * output.redacted
    return f'"name":{json.dumps(output.name)},"value":{output.json}{redacted}'


def error_object(error: "RunError") -> dict[str, Any]:
    return {
        "run_id": error.run_id,
        "code": error.code,
        "message": error.message,
        "exception_type": error.exception_type,
        "violations": [plain(violation) for violation in error.violations],
        "retryable": error.retryable,
        "retry_after": error.retry_after,
        "block_started": error.block_started,
        "usage": plain(error.usage),
    }


def batch_line(item: "BatchResult", index: int, line: int) -> str:
    outputs = ",".join(f"{{{output_fields(output)}}}" for output in item.outputs)
    rest = {"error": error_object(item.error) if item.error else None, "usage": plain(item.usage)}
    ending = json.dumps(rest, separators=(",", ":")).removeprefix("{")
    return f'{{"index":{index},"line":{line},"outputs":[{outputs}],{ending}'
