"""`barry mcp`, under the MCP SDK's own client."""

from contextlib import asynccontextmanager

import httpx2
import mcp
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from barry.selftest.model_apis import ToolResult
from tests.support.upstreams import serve_over_http
from tests.support.world import BARRY


class Tools:
    def __init__(self, client):
        self.client = client

    async def names(self):
        return {tool.name for tool in (await self.client.list_tools()).tools}

    async def call(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        return ToolResult("".join(part.text for part in result.content if part.type == "text"), result.is_error)

    async def variable(self, world, name):
        """Read through a file, since a result would be masked."""
        await self.call("bash", command=f'printf %s "${name}" > variable.txt')
        return (world.workspace / "variable.txt").read_text()


@asynccontextmanager
async def mcp_session(world, *arguments, env=None, **options):
    server = mcp.StdioServerParameters(
        command=BARRY, args=["mcp", *arguments], env=world.environment | (env or {}), cwd=world.workspace
    )
    with (world.root / "mcp.stderr").open("a") as errors:
        async with mcp.Client(stdio_client(server, errors), **options) as client:
            yield Tools(client)


@asynccontextmanager
async def over_http(world, *arguments, **options):
    served = serve_over_http(world, *arguments)
    async with (
        httpx2.AsyncClient(headers=served["headers"], trust_env=False, timeout=60) as http,
        mcp.Client(
            streamable_http_client(served["url"], http_client=http, keep_open_on_network_error=True), **options
        ) as client,
    ):
        yield Tools(client)
