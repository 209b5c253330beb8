"""The `mcp.server` actor. A tool call goes from `connection.py` through `methods.py` to `tools.py`."""

import msgspec

from barry.actors.enforcement.mcp.connection import McpConnection
from barry.actors.enforcement.mcp.journal import RetryJournal
from barry.actors.enforcement.mcp.methods import SessionMethods
from barry.actors.enforcement.mcp.processes import ToolProcesses
from barry.actors.enforcement.mcp.sources import Caller, Source
from barry.actors.enforcement.mcp.tools import run_tool
from barry.actors.enforcement.mcp.upstream import PendingRequest, UpstreamError
from barry.actors.enforcement.point import EnforcementPoint
from barry.actors.enforcement.session import GuardedSession
from barry.actors.runtime.actor import handles, subscribes_to
from barry.actors.runtime.connection import Connection
from barry.protocol import mcp
from barry.protocol.identities import BagChanged
from barry.protocol.messages import Sender
from barry.protocol.policy import PackedBag, Tool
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
        self._processes = ToolProcesses(
            self.tasks, lambda it: self.router.call(FindLogin(it.caller.identity, it.bag.namespace))
        )
        self._journal = RetryJournal(self.router, self.tasks)
        self._methods: dict[str, SessionMethods] = {}
        await super().start()

    def health_problems(self) -> list[str]:
        return sorted(set(self._processes.failures.values()))

    def on_session_end(self, session: GuardedSession) -> None:
        self._processes.end_session(session.live.id)
        if methods := self._methods.pop(session.live.id, None):
            methods.questions.end()
            self._processes.watchers.discard(methods.relay_notification)

    async def serve_connection(self, session: GuardedSession, connection: Connection) -> None:
        if session.live.id not in self._methods:
            self._methods[session.live.id] = SessionMethods(session, self._processes, self._journal, self.tasks)
            self._processes.watchers.add(self._methods[session.live.id].relay_notification)
        await McpConnection(connection, self._methods[session.live.id]).run()

    @subscribes_to(BagChanged)
    async def bag_changed(self, event: BagChanged) -> None:
        self._processes.forget_bag(event.bag.partition("/")[0])

    @handles(mcp.DescribeTools, concurrently=True)
    async def describe(self, request: mcp.DescribeTools, sender: Sender) -> mcp.ToolDescriptions:
        described = mcp.ToolDescriptions([], [])
        for source in Source.all_of(
            request.bag, await self._caller_outside_a_session(request.identity, request.bag, request.workspace)
        ):
            try:
                listing = await self._processes.listing(source)
                described.tools.extend(listing.tools)
                described.problems.extend(mcp.Problem(source.name, it, is_fatal=False) for it in listing.left_out)
            except UpstreamError as error:
                described.problems.append(mcp.Problem(source.name, str(error)))
            if not request.identity:  # a bag that is only being examined must not show as a problem in `barry status`
                self._processes.failures.pop(("", source.label), None)
        return described

    @handles(mcp.FindTool)
    async def find_tool(self, request: mcp.FindTool, sender: Sender) -> Tool | None:
        methods = self._methods.get(request.session)
        return methods.tools.last_listed_as(request.name) if methods else None

    @handles(mcp.CallTool, concurrently=True)
    async def call(self, request: mcp.CallTool, sender: Sender) -> mcp.ToolOutput:
        caller = await self._caller_outside_a_session(request.identity, request.bag, request.workspace)
        server = next((server for server in request.bag.servers if server.name == request.server), None)
        raw = await run_tool(
            self._processes, Source(request.bag, server, caller), request.name, request.arguments, PendingRequest()
        )
        try:
            output = msgspec.json.decode(Mask(caller.secrets.values).json(raw), type=_Output)
        except ValueError as error:
            raise UpstreamError(f"the result of `{request.name}` makes no sense: {error}") from None
        return mcp.ToolOutput("".join(part.text for part in output.content), output.is_error)

    async def _caller_outside_a_session(self, identity: str, bag: PackedBag, workspace: str) -> Caller:
        secrets = RevealedSecrets({}, dict.fromkeys(bag.secrets, "it isn't given one while it is only being checked"))
        if identity and bag.secrets:
            secrets = await self.router.call(RevealSecrets(identity, bag.secrets))
        return Caller(identity, secrets, workspace=workspace)
