"""Readers for OpenAI's Responses API. They take the SDK's objects or plain dicts."""

from collections.abc import Iterable
from typing import Any


def convert_tools_to_responses_format(
    tools: Iterable[dict[str, Any]] | None,
) -> list[dict[str, Any]]:
    """Moves each tool's fields from under "function" to the top, where Responses expects them."""
    return [_flat_tool(tool) for tool in tools or ()]


def _flat_tool(tool: dict[str, Any]) -> dict[str, Any]:
    function = tool.get("function")
    if tool.get("type") != "function" or not function:
        return tool
    fields = ("name", "description", "parameters", "strict")
    lifted = {key: function[key] for key in fields if function.get(key) is not None}
    return {"type": "function", **lifted}


def extract_responses_content(response: Any) -> str:
    """Returns the answer's text, or ""."""
    whole = _field(response, "output_text")
    if whole and isinstance(whole, str):
        return whole
    return "".join(
        _field(part, "text") or ""
        for message in _items(response, "message")
        for part in _field(message, "content") or ()
        if _field(part, "type") == "output_text"
    )


def extract_responses_reasoning(response: Any) -> str | None:
    """Returns the reasoning summaries, one on each line, or None."""
    parts = [
        part for item in _items(response, "reasoning") for part in _field(item, "summary") or ()
    ]
    return "\n".join(filter(None, (_field(part, "text") for part in parts))) or None


def extract_responses_tool_calls(response: Any) -> list[dict[str, Any]] | None:
    """Returns the function calls in the form of the chat API, or None."""
    return [
        {
            "id": _field(call, "call_id"),
            "type": "function",
            "function": {"name": _field(call, "name"), "arguments": _field(call, "arguments")},
        }
        for call in _items(response, "function_call")
    ] or None


def extract_responses_usage(response: Any) -> tuple[int, int]:
    """Returns the counts of input and output tokens, or zeros if the response has none."""
    usage = _field(response, "usage")
    return _field(usage, "input_tokens") or 0, _field(usage, "output_tokens") or 0


def _items(response: Any, kind: str) -> list[Any]:
    return [item for item in _field(response, "output") or () if _field(item, "type") == kind]


def _field(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
