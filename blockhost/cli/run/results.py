"""The JSON that `run` prints. Values are passed on as text, so that no digit changes."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from blockhost._messages import plain

if TYPE_CHECKING:
    from blockhost.client import BatchResult, Output, RunError


def output_fields(output: "Output", saved: dict[str, str]) -> str:
    """`saved` has the path of each file in the output, by its reference."""
    files = f',"files":{json.dumps(saved, separators=(",", ":"))}' if saved else ""
    redacted = ',"redacted":true' * output.redacted
    return f'"name":{json.dumps(output.name)},"value":{output.json}{redacted}{files}'


def with_paths(output: "Output", saved: dict[str, str]) -> str:
    """Returns the value for a person, with the path of each saved file for its reference."""
    text = output.json
    for ref, path in saved.items():
        text = text.replace(f'"{ref}"', json.dumps(path, ensure_ascii=False))
    return text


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


def batch_line(
    item: "BatchResult", index: int, line: int, save: Callable[["Output"], dict[str, str]]
) -> str:
    outputs = ",".join(f"{{{output_fields(output, save(output))}}}" for output in item.outputs)
    rest = {"error": error_object(item.error) if item.error else None, "usage": plain(item.usage)}
    ending = json.dumps(rest, separators=(",", ":")).removeprefix("{")
    return f'{{"index":{index},"line":{line},"outputs":[{outputs}],{ending}'
