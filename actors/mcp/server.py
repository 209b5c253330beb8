"""The `mcp.server` actor."""

import msgspec

from actors.enforcement import EnforcementPoint, GuardedSession
from actors.mcp.conversation import Conversation
from actors.mcp.hosts import Caller, Hosts
from actors.mcp.toolbox import Toolbox, call_parameters
from actors.runtime.actor import handles
from actors.runtime.connection import Connection
from barry.secrets.masking import Mask
from protocol import mcp
from protocol.messages import Sender
from protocol.policy import PackedBag
from protocol.secrets import Revealed, RevealSecrets


class McpServer(EnforcementPoint):
    address = mcp.ADDRESS
    point = "mcp"

    async def start(self) -> None:
        self._hosts = Hosts(self.tasks)
        await super().start()

    def forget(self, session: GuardedSession) -> None:
        self._hosts.end_session(session.live.id)

    async def serve_connection(self, session: GuardedSession, connection: Connection) -> None:
        await Conversation(connection, Toolbox(session, self._hosts)).run()

    @handles(mcp.DescribeTools, concurrently=True)
    async def describe(self, request: mcp.DescribeTools, sender: Sender) -> list[mcp.ToolSpec]:
        return await self._hosts.describe(request.bag, await self._owner(request.identity, request.bag))

    @handles(mcp.CallTool, concurrently=True)
    async def call(self, request: mcp.CallTool, sender: Sender) -> mcp.ToolOutput:
        caller = (await self._owner(request.identity, request.bag))._replace(workspace=request.workspace)
        caller.check_secrets(request.bag)
        upstream = await self._hosts.running(request.bag, caller)
        raw = await upstream.request("tools/call", call_parameters(request.name, request.arguments, caller))
        result = msgspec.json.decode(Mask(caller.secrets.values).json(raw))
        return mcp.ToolOutput("".join(part.get("text", "") for part in result["content"]), result["isError"])

    async def _owner(self, identity: str, bag: PackedBag) -> Caller:
        """For a call outside any session."""
        secrets = await self.router.call(RevealSecrets(identity, bag.secrets)) if bag.secrets else Revealed({}, {})
        return Caller(identity, secrets)
