"""`finalize_submission` as a tool of the official MCP SDK."""

import asyncio
from collections.abc import MutableMapping
from typing import Any

from aiohttp import web
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from harness_evaluator import __version__
from harness_evaluator.evaluator.judge_loop.prompts import TOOL, TOOL_DESCRIPTION
from harness_evaluator.evaluator.judge_loop.submissions import Submit

PARAMETERS = {
    "type": "object",
    "properties": {
        "summary": {"type": "string", "description": "What you did, in a sentence or two."},
        "files": {
            "type": "array",
            "items": {"type": "string"},
            "description": "Paths such as outputs/result.csv. The files of the visible cases are always included.",
        },
    },
    "required": ["summary"],
}


def _server(submit: Submit) -> Server[Any]:
    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[types.Tool(name=TOOL, description=TOOL_DESCRIPTION, input_schema=PARAMETERS)]
        )

    async def call_tool(_: object, asked: types.CallToolRequestParams) -> types.CallToolResult:
        accepted, text = await submit(asked.arguments) if asked.name == TOOL else (False, f"The only tool is {TOOL}.")
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=not accepted)

    return Server("judge", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)


async def respond(request: web.Request, submit: Submit) -> web.Response:
    """The SDK speaks ASGI. With no sessions and no streams, that comes to one request in and one reply out."""
    incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": await request.read()})
    reply, body = web.Response(), bytearray()

    async def send(message: MutableMapping[str, Any]) -> None:
        if message["type"] == "http.response.start":
            reply.set_status(message["status"])
            reply.headers.update({name.decode(): value.decode() for name, value in message["headers"]})
        body.extend(message.get("body", b""))

    headers = [(name.lower(), value) for name, value in request.raw_headers]
    scope = {"type": "http", "method": request.method, "path": "/", "query_string": b"", "headers": headers}
    manager = StreamableHTTPSessionManager(_server(submit), json_response=True, stateless=True)
    async with manager.run():
        await manager.handle_request(scope, incoming.get, send)
    reply.body = bytes(body)
    return reply
