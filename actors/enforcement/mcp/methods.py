"""All that one session is served over MCP, whichever of its connections asks."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from barry.actors.enforcement.mcp import discovery
from barry.actors.enforcement.mcp.journal import Journal
from barry.actors.enforcement.mcp.processes import ToolProcesses
from barry.actors.enforcement.mcp.resources import SessionResources
from barry.actors.enforcement.mcp.sources import ProcessKey
from barry.actors.enforcement.mcp.tools import Result, SessionTools
from barry.actors.enforcement.mcp.upstream import Notify, UpstreamError
from barry.actors.enforcement.session import GuardedSession
from barry.harnesses.instructions import standing_guidance
from barry.protocol import jsonrpc

Params = dict[str, Any]
Method = Callable[[Params, Notify], Awaitable[Result]]
_UNPROMPTED = ("mcp", "guest")
"""In the other modes the guidance is in the system prompt already."""


class _Named(msgspec.Struct):
    name: str
    arguments: dict[str, Any] | None = None


class _Located(msgspec.Struct):
    uri: str


class SessionMethods:
    def __init__(self, session: GuardedSession, hosts: ToolProcesses, journal: Journal) -> None:
        self.listeners: set[Notify] = set()
        """Each hears of changed lists and updated resources."""
        self.subscriptions: set[str] = set()
        self.log_level = "info"
        self._session = session
        self._has_listed = False
        self._toolbox = SessionTools(session, hosts, journal)
        self._shelf = shelf = SessionResources(session, hosts, self._toolbox)
        self.methods: dict[str, Method] = {
            "tools/list": _listing("tools", self._tools),
            "tools/call": self._call_tool,
            "resources/list": _listing("resources", shelf.resources),
            "resources/templates/list": _listing("resourceTemplates", shelf.templates),
            "resources/read": lambda params, notify: shelf.about_resource("resources/read", _uri(params), notify),
            "prompts/list": _listing("prompts", shelf.prompts),
            "prompts/get": self._get_prompt,
            "completion/complete": lambda params, _: shelf.complete(params),
        }

    def introduction(self) -> Params:
        changing = {"listChanged": True}
        capabilities: Params = {"tools": changing}
        if any(source.server for source in self._toolbox.sources):
            capabilities |= {"resources": changing | {"subscribe": True}, "prompts": changing, "completions": {}}
        guidance = standing_guidance(self._session.compiled) if self._session.live.mode in _UNPROMPTED else ""
        return {"capabilities": capabilities | {"logging": {}}, **({"instructions": guidance} if guidance else {})}

    def hear(self, key: ProcessKey, method: str, params: Params) -> None:
        """Passes on what a server announces, if this session uses that server."""
        if not self._has_listed and method == jsonrpc.TOOLS_CHANGED:
            return
        for source in (source for source in self._toolbox.sources if source.label == key.label):
            with suppress(UpstreamError):
                if source.key()._replace(session=None) == key:
                    for listener in tuple(self.listeners):
                        listener(method, {"uri": params["uri"]} if isinstance(params.get("uri"), str) else {})

    async def subscribe(self, uri: str) -> None:
        await self._shelf.about_resource("resources/subscribe", uri)

    async def _tools(self) -> list[Params]:
        tools = await self._toolbox.listed()
        self._has_listed = True
        return discovery.tool_list(tools, self._session.live.policy.tool_discovery)

    async def _call_tool(self, params: Params, notify: Notify) -> Result:
        named = msgspec.convert(params, _Named)
        return await self._toolbox.call(named.name, named.arguments or {}, notify)

    async def _get_prompt(self, params: Params, notify: Notify) -> Result:
        named = msgspec.convert(params, _Named)
        return await self._shelf.get_prompt(named.name, named.arguments or {}, notify)


def _uri(params: Params) -> str:
    return msgspec.convert(params, _Located).uri


def _listing(key: str, entries: Callable[[], Awaitable[list[Params]]]) -> Method:
    async def method(params: Params, notify: Notify) -> Result:
        return {key: await entries()}

    return method
