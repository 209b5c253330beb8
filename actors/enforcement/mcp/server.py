"""The `mcp.server` actor."""

import msgspec

from barry.actors.enforcement.mcp.connection import McpConnection
from barry.actors.enforcement.mcp.journal import Journal
from barry.actors.enforcement.mcp.methods import SessionMethods
from barry.actors.enforcement.mcp.processes import ToolProcesses
from barry.actors.enforcement.mcp.sources import Caller, Source
from barry.actors.enforcement.mcp.tools import run_tool
from barry.actors.enforcement.mcp.upstream import Pending, UpstreamError
from barry.actors.enforcement.point import EnforcementPoint
from barry.actors.enforcement.session import GuardedSession
from barry.actors.runtime.actor import handles, hears
from barry.actors.runtime.connection import Connection
from barry.protocol import mcp
from barry.protocol.identities import BagChanged
from barry.protocol.messages import Sender
from barry.protocol.policy import PackedBag
from barry.protocol.secrets import FindLogin, RevealedSecrets, RevealSecrets
from barry.secrets.masking import Mask


class _Part(msgspec.Struct):
    text: str = ""


class _Output(msgspec.Struct, rename="camel"):
    content: list[_Part] = []
    is_error: bool = False


class McpServer(EnforcementPoint):
    address = mcp.ADDRESS
    point = "mcp"

    async def start(self) -> None:
        self._hosts = ToolProcesses(
            self.tasks, lambda it: self.router.call(FindLogin(it.caller.identity, it.bag.namespace))
        )
        self._journal = Journal(self.router, self.tasks)
        self._desks: dict[str, SessionMethods] = {}
        await super().start()

    def troubles(self) -> list[str]:
        return sorted(set(self._hosts.troubles.values()))

    def on_session_end(self, session: GuardedSession) -> None:
        self._hosts.end_session(session.live.id)
        if desk := self._desks.pop(session.live.id, None):
            self._hosts.watchers.discard(desk.hear)

    async def serve_connection(self, session: GuardedSession, connection: Connection) -> None:
        if session.live.id not in self._desks:
            self._desks[session.live.id] = SessionMethods(session, self._hosts, self._journal)
            self._hosts.watchers.add(self._desks[session.live.id].hear)
        await McpConnection(connection, self._desks[session.live.id]).run()

    @hears(BagChanged)
    async def bag_changed(self, event: BagChanged) -> None:
        self._hosts.forget(event.bag.partition("/")[0])

    @handles(mcp.DescribeTools, concurrently=True)
    async def describe(self, request: mcp.DescribeTools, sender: Sender) -> mcp.Described:
        described = mcp.Described([], [])
        for source in Source.all_of(request.bag, await self._owner(request.identity, request.bag, request.workspace)):
            try:
                described.tools.extend((await self._hosts.offering(source)).tools)
            except UpstreamError as error:
                described.problems.append(mcp.Problem(source.name, str(error)))
            if not request.identity:  # a bag that is only being examined is no concern of `status`
                self._hosts.troubles.pop(("", source.label), None)
        return described

    @handles(mcp.CallTool, concurrently=True)
    async def call(self, request: mcp.CallTool, sender: Sender) -> mcp.ToolOutput:
        caller = await self._owner(request.identity, request.bag, request.workspace)
        server = next((server for server in request.bag.servers if server.name == request.server), None)
        raw = await run_tool(
            self._hosts, Source(request.bag, server, caller), request.name, request.arguments, Pending()
        )
        try:
            output = msgspec.json.decode(Mask(caller.secrets.values).json(raw), type=_Output)
        except ValueError as error:
            raise UpstreamError(f"the result of `{request.name}` makes no sense: {error}") from None
        return mcp.ToolOutput("".join(part.text for part in output.content), output.is_error)

    async def _owner(self, identity: str, bag: PackedBag, workspace: str) -> Caller:
        """For a call outside any session."""
        secrets = RevealedSecrets({}, dict.fromkeys(bag.secrets, "it isn't given one while it is only being checked"))
        if identity and bag.secrets:
            secrets = await self.router.call(RevealSecrets(identity, bag.secrets))
        return Caller(identity, secrets, workspace=workspace)
