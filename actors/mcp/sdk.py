"""The MCP SDK's part of a connection: the handshake of either protocol era, and everything but `tools/call`.

Importing the SDK takes over a second, so this module is loaded on first use, in a thread.
"""

import importlib.metadata
from collections.abc import Callable
from typing import Any

import anyio
import mcp_types
import trio
from mcp.server import Server
from mcp.shared.message import SessionMessage

from actors.mcp.toolbox import Toolbox
from protocol import jsonrpc


async def serve(toolbox: Toolbox, lines: trio.MemoryReceiveChannel[bytes], send: Callable[[bytes], None]) -> None:
    async def list_tools(context: Any, params: Any) -> mcp_types.ListToolsResult:
        return mcp_types.ListToolsResult(
            tools=[
                mcp_types.Tool(
                    name=name,
                    description=offered.spec.description,
                    input_schema=offered.spec.input_schema,
                    annotations=mcp_types.ToolAnnotations(read_only_hint=offered.tool.access == "read"),
                )
                for name, offered in (await toolbox.listed()).items()
            ]
        )

    async def write() -> None:
        async for outgoing in from_server:
            send(outgoing.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    server = Server("barry", version=importlib.metadata.version("barry-agent"), on_list_tools=list_tools)
    to_server, inbox = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outbox, from_server = anyio.create_memory_object_stream[SessionMessage]()
    with to_server, inbox, outbox, from_server:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(server.run, inbox, outbox, server.create_initialization_options())
            nursery.start_soon(write)
            async for line in lines:
                try:
                    message = mcp_types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                except ValueError:
                    id = jsonrpc.decode(line).id
                    send(jsonrpc.error(id, jsonrpc.INVALID_REQUEST, "this is not a JSON-RPC 2.0 message"))
                else:
                    await to_server.send(SessionMessage(message))
