"""The tiny block as an MCP tool, in the SDK's cheapest HTTP mode.

There are no sessions, answers are plain JSON and not events, and the result is neither checked
against a schema nor sent a second time as structured content.
"""

from mcp.server.mcpserver import MCPServer
from pydantic_core import to_json

server = MCPServer("bench", log_level="WARNING")
# Remove the SDK's tracing middleware, which would open a span for each call and export none.
server.middleware[:] = [m for m in server.middleware if "OpenTelemetry" not in type(m).__name__]


@server.tool(name="TinyBlock", structured_output=False)
async def tiny(text: str, number: int) -> str:
    return to_json({"upper": text.upper(), "next": number + 1}).decode()


app = server.streamable_http_app(stateless_http=True, json_response=True)
