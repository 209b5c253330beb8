"""The MCP methods that one session is served. All of the session's connections share them, and their state."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
import trio

from barry.actors.enforcement.mcp import discovery
from barry.actors.enforcement.mcp.journal import RetryJournal
from barry.actors.enforcement.mcp.processes import ToolProcesses
from barry.actors.enforcement.mcp.questions import ClientQuestions, Params, Requester, Result
from barry.actors.enforcement.mcp.resources import SessionResources
from barry.actors.enforcement.mcp.sources import ProcessKey
from barry.actors.enforcement.mcp.tools import SessionTools
from barry.actors.enforcement.mcp.upstream import Notify, UpstreamError
from barry.actors.enforcement.session import GuardedSession
from barry.harnesses.instructions import standing_guidance
from barry.protocol import jsonrpc

Method = Callable[[Params, Requester], Awaitable[Result]]
_RELAYED_PARAMS = ("uri", "elicitationId")
_MODES_WITHOUT_SYSTEM_PROMPT = ("mcp", "guest")
"""In these modes Barry can't add to the system prompt, so its instructions go in the server's description."""


class _NamedParams(msgspec.Struct):
    name: str
    arguments: dict[str, Any] | None = None


class _UriParams(msgspec.Struct):
    uri: str


class SessionMethods:
    def __init__(
        self, session: GuardedSession, processes: ToolProcesses, journal: RetryJournal, nursery: trio.Nursery
    ) -> None:
        self.listeners: set[Notify] = set()
        """Each is called when a list changes, a resource is updated, or the user has finished at a server's URL."""
        self.subscriptions: set[str] = set()
        self.log_level = "info"
        self._session = session
        self._has_listed = False
        self.questions = questions = ClientQuestions(nursery)
        self.tools = SessionTools(session, processes, journal, lambda: questions.capabilities)
        self.has_servers = any(source.server for source in self.tools.sources)
        self._resources = resources = SessionResources(session, processes, self.tools)
        self.by_name: dict[str, Method] = {
            "tools/list": _listing("tools", self._list_tools),
            "tools/call": self._call_tool,
            "resources/list": _listing("resources", resources.resources),
            "resources/templates/list": _listing("resourceTemplates", resources.templates),
            "resources/read": lambda params, by: resources.request_resource("resources/read", _uri(params), by),
            "prompts/list": _listing("prompts", resources.prompts),
            "prompts/get": self._get_prompt,
            "completion/complete": lambda params, _: resources.complete(params),
        }

    def server_description(self) -> Params:
        changing = {"listChanged": True}
        capabilities: Params = {"tools": changing}
        if self.has_servers:
            capabilities |= {"resources": changing | {"subscribe": True}, "prompts": changing, "completions": {}}
        guidance = (
            standing_guidance(self._session.compiled) if self._session.live.mode in _MODES_WITHOUT_SYSTEM_PROMPT else ""
        )
        return {"capabilities": capabilities | {"logging": {}}, **({"instructions": guidance} if guidance else {})}

    def relay_notification(self, key: ProcessKey, method: str, params: Params) -> None:
        """Passes on an upstream server's notification, if this session uses that server."""
        if not self._has_listed and method == jsonrpc.TOOLS_CHANGED:
            return
        for source in (source for source in self.tools.sources if source.label == key.label):
            with suppress(UpstreamError):
                if source.listing_key(source.key()) == key:
                    kept = {name: params[name] for name in _RELAYED_PARAMS if isinstance(params.get(name), str)}
                    for listener in tuple(self.listeners):
                        listener(method, kept)

    async def subscribe(self, uri: str) -> None:
        await self._resources.request_resource("resources/subscribe", uri)

    async def _list_tools(self) -> list[Params]:
        tools = await self.tools.listed()
        self._has_listed = True
        return discovery.tool_list(tools, self._session.live.policy.tool_discovery)

    async def _call_tool(self, params: Params, requester: Requester) -> Result:
        named = msgspec.convert(params, _NamedParams)
        return await self.tools.call(named.name, named.arguments or {}, requester)

    async def _get_prompt(self, params: Params, requester: Requester) -> Result:
        named = msgspec.convert(params, _NamedParams)
        return await self._resources.get_prompt(named.name, named.arguments or {}, requester)


def _uri(params: Params) -> str:
    return msgspec.convert(params, _UriParams).uri


def _listing(key: str, entries: Callable[[], Awaitable[list[Params]]]) -> Method:
    async def method(params: Params, requester: Requester) -> Result:
        return {key: await entries()}

    return method
