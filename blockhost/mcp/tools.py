"""Answers the requests of MCP by calling a host."""

import json
import logging
import re
import warnings
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from itertools import filterfalse
from typing import Any, cast

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.shared.exceptions import MCPDeprecationWarning
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from blockhost._version import __version__
from blockhost.client import AsyncClient, AsyncStream, CallError, ClientError, Output
from blockhost.mcp import schemas
from blockhost.mcp.credentials import named_credential, without_ids
from blockhost.mcp.offer import Offer
from blockhost.mcp.reports import LEVELS, Reports
from blockhost.mcp.results import explain, is_about_a_credential, result_of, tool_error
from blockhost.model.flatten import Schema
from blockhost.v1 import blockhost_pb2 as pb

Context = ServerRequestContext[Any]

_ANSWER_SECONDS = 60
# The SDK keeps this many HTTP sessions, and does not tell us when one ends.
_MAX_SESSIONS = 10_000
_PORTABLE_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


class Tools:
    """Asks the host about its blocks at each request, so a reload cannot outdate a check."""

    def __init__(
        self, client: AsyncClient, offer: Offer, max_answer_size: int, note: Callable[[str], None]
    ) -> None:
        """`note` receives what the operator should know, and the model should not."""
        self._client, self._offer, self._note = client, offer, note
        self._max_answer_size = max_answer_size
        self._levels: dict[str, int] = {}
        self._listed: dict[str, Schema] = {}

    async def check(self, note_load_failures: bool) -> None:
        """Checks the offer against the host's blocks, and notes those that are left out."""
        catalog = await self._client.list_blocks(deadline=_ANSWER_SECONDS)
        for failure in catalog.load_failures if note_load_failures else ():
            place = f"{failure.path}, line {failure.line}" if failure.line else failure.path
            self._note(f"cannot load {place}: {failure.message}")
        self._offer.check(catalog.blocks)
        for block in catalog.blocks:
            if self._offer.selects(block.name) and (obstacle := self._offer.obstacle(block)):
                self._note(f"{block.name} is left out: {obstacle}")
        names = [tool.name for tool in self._tools(catalog.blocks)]
        for name in filterfalse(_PORTABLE_NAME.fullmatch, names):
            self._note(
                f"a client may refuse the name {name}, since MCP recommends at most 128 ASCII "
                "letters, digits and _.-; rename its class, or leave it out with --only"
            )
        self._note(f"offering {len(names)} tool{'' if len(names) == 1 else 's'}")

    def server(self) -> Server[Any]:
        # The newest protocol deprecates logs, but still has them, and today's clients show them.
        warnings.filterwarnings("ignore", "The logging capability", MCPDeprecationWarning)
        return Server(
            "blockhost",
            version=__version__,
            on_list_tools=self._list,
            on_call_tool=self._call,
            on_set_logging_level=self._set_level,
            # Without this, the SDK would list all tools before each call over HTTP.
            get_tool_input_schema=lambda name: self._listed.get(name),
        )

    async def _list(self, _: Context, __: object) -> types.ListToolsResult:
        try:
            catalog = await self._client.list_blocks(deadline=_ANSWER_SECONDS)
        except CallError as error:
            raise MCPError(types.INTERNAL_ERROR, f"cannot list the blocks: {error}") from None
        return types.ListToolsResult(tools=self._tools(catalog.blocks))

    def _tools(self, blocks: Sequence[pb.Block]) -> list[types.Tool]:
        offer = self._offer
        tools = [_tool(b) for b in blocks if offer.selects(b.name) and not offer.obstacle(b)]
        self._listed = {tool.name: tool.input_schema for tool in tools}
        return tools

    async def _set_level(
        self, context: Context, params: types.SetLevelRequestParams
    ) -> types.EmptyResult:
        if len(self._levels) >= _MAX_SESSIONS:
            del self._levels[next(iter(self._levels))]
        self._levels[_session_id(context)] = LEVELS[params.level]
        return types.EmptyResult()

    def _level(self, context: Context) -> int:
        """Returns the lowest level of the log lines that the client wants for this call."""
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            return self._levels.get(_session_id(context), logging.INFO)
        wanted: Any = dict(context.meta or {}).get(types.LOG_LEVEL_META_KEY)
        return LEVELS.get(wanted, logging.CRITICAL)

    async def _call(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            block = await self._find(params.name)
        except CallError as error:
            return tool_error(explain(error))
        arguments = params.arguments or {}
        if place := named_credential(block, json.loads(block.input_schema_json), arguments):
            return tool_error(f'INVALID_INPUT: leave out "{place}"; the operator sets credentials')
        credentials = self._offer.credentials.get(block.name, {})
        level = self._level(context)
        reports = Reports(context, block.name, level, credentials.values())
        stream = self._client.stream(
            block.name,
            arguments,
            credentials=credentials,
            approved=block.is_sensitive_action and block.name in self._offer.approved,
            context={"user_id": self._offer.user_id},
            # A block that was reloaded a moment ago may have other credential fields.
            schema_digest=block.schema_digest,
            on_log=reports.on_log if level <= logging.ERROR else None,
            log_level=level,
            on_heartbeat=reports.on_heartbeat,
        )
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(reports.send)
            outputs, room, failure = await self._collect(block, stream, reports)
            reports.close()
        failure = without_ids(failure, credentials.values())
        return await result_of(self._client, block, outputs, room, failure)

    async def _find(self, name: str) -> pb.Block:
        """Returns the block of a tool. Raises MCPError if there is no such tool."""
        unknown = MCPError(types.INVALID_PARAMS, f'there is no tool "{name[:200]}"')
        if not (name and name.isprintable() and self._offer.selects(name)):
            raise unknown
        try:
            block = await self._client.get_block(name, deadline=_ANSWER_SECONDS)
        except CallError as error:
            is_absent = error.status.name in ("NOT_FOUND", "PERMISSION_DENIED")
            raise (unknown if is_absent else error) from None
        if block.name != name:  # The host also finds a block by its id.
            raise unknown
        if obstacle := self._offer.obstacle(block):
            raise MCPError(types.INVALID_PARAMS, f"{name} is not offered as a tool: {obstacle}")
        return block

    async def _collect(
        self, block: pb.Block, stream: AsyncStream, reports: Reports
    ) -> tuple[list[Output], int, str]:
        """Returns a run's outputs, the room that they leave for files, and its failure or ""."""
        outputs, room = list[Output](), self._max_answer_size
        try:
            async with aclosing(cast(AsyncGenerator[Output], aiter(stream))) as arriving:
                async for output in arriving:
                    room -= len(output.json.encode()) + 1
                    if room < 0:
                        return [], 0, _too_large(self._max_answer_size)
                    outputs.append(output)
                    reports.on_output(output)
        except ClientError as error:
            if is_about_a_credential(error):
                self._note(str(error))
            return outputs, room, explain(error, block)
        return outputs, room, ""


def _tool(block: pb.Block) -> types.Tool:
    warning = types.ToolAnnotations(read_only_hint=False, destructive_hint=True)
    return types.Tool(
        name=block.name,
        description=block.description,
        input_schema=schemas.input_schema(block),
        output_schema=schemas.output_schema(block),
        annotations=warning if block.is_sensitive_action else None,
    )


def _session_id(context: Context) -> str:
    """Returns the id of the HTTP session. Standard input has one client, and no id."""
    return "" if context.request is None else str(context.request.headers.get("mcp-session-id"))


def _too_large(limit: int) -> str:
    return (
        f"RESOURCE_LIMIT: the tool began to run, and was stopped because its outputs passed {limit}"
        " bytes; ask for less, or have the operator raise --max-answer-size"
    )
