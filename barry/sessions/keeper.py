"""Holds a session's listening sockets, and hands them to the daemon's actors whenever they ask.

So the session outlasts any crash of the daemon, and it ends, with its token, when this process does.
"""

import os
import shutil
import socket
import sys
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

import msgspec
import trio

from barry import tokens
from barry.client import Client
from barry.home import SESSION_IDENTITY, SESSION_TOKEN, Home
from barry.policy.decide import without_withheld
from barry.secrets.masking import Mask
from barry.wire import FrameStream, listen
from protocol import bus
from protocol.framing import ProtocolError
from protocol.keeper import Claim, Handover, Tell
from protocol.messages import Refusal
from protocol.resolver import Resolved, Selection
from protocol.sessions import OpenSession, Outcome

_CLIENTS = Path(__file__).parent.parent / "clients"
_FAREWELL_SECONDS = 3
_OWN_SECRETS = ("BARRY_SECRET", "BARRY_ENDPOINT_KEY")


class Keeper:
    resolved: Resolved
    endpoint: str | None
    mask: Mask
    environment: dict[str, str]
    """The harness's: the user's and the identity's secrets, with the session's token for the instance secret."""

    def __init__(self, home: Home, tell: Callable[[str], None]) -> None:
        self.id = str(uuid.uuid4())
        self.folder = home.sessions / self.id
        self.outcome = Outcome("failed", "it was interrupted")
        self._home, self._tell = home, tell
        self._listeners: dict[str, socket.socket] = {}
        self._lifelines: set[FrameStream] = set()
        self._opened = trio.Event()

    @property
    def gate_command(self) -> list[str]:
        return self._client("hook.py", "gate")

    @property
    def mcp_command(self) -> list[str]:
        return self._client("mcp_relay.py", "mcp")

    def _client(self, program: str, point: str) -> list[str]:
        return [sys.executable, "-IS", str(_CLIENTS / program), str(self._home.session_socket(self.id, point))]

    @asynccontextmanager
    async def keeping(
        self,
        client: Client,
        selection: Selection,
        environment: Mapping[str, str],
        *,
        harness: str,
        mode: str,
        interactive: bool = False,
        title: str | None = None,
        endpoint: str | None = None,
    ) -> AsyncIterator[None]:
        """The session is live inside this block. Set `outcome` before leaving it."""
        home = self._home
        with ExitStack() as stack:
            self.folder.mkdir(mode=0o700)
            stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
            for point in ("gate", "mcp"):
                self._listeners[point] = stack.enter_context(listen(home.session_socket(self.id, point)))
            control = stack.enter_context(trio.socket.from_stdlib_socket(listen(home.keeper_socket(self.id))))
            stack.callback(home.keeper_socket(self.id).unlink, missing_ok=True)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(trio.serve_listeners, self._serve_claim, [trio.SocketListener(control)])
                opened = await client.call(OpenSession(self.id, selection, harness, mode, interactive, title, endpoint))
                self.resolved, self.endpoint = opened.resolved, opened.endpoint
                self._secrets = opened.secrets | {
                    name: environment[name] for name in _OWN_SECRETS if name in environment
                }
                self.mask = Mask(self._secrets)
                self.environment = without_withheld(opened.resolved.policy, environment) | opened.secrets
                self.environment.pop("BARRY_SECRET", None)
                self.environment |= {
                    SESSION_TOKEN: opened.token,
                    SESSION_IDENTITY: opened.resolved.policy.identity,
                    "BARRY_SESSION": self.id,
                    "BARRY_HOME": str(home.root),
                }
                self._opened.set()
                try:
                    yield
                except Refusal as error:
                    self.outcome = Outcome("failed", str(error))
                    raise
                finally:
                    await self._end()
                    nursery.cancel_scope.cancel()

    async def _end(self) -> None:
        """The outcome goes in a file, which the daemon reads now or whenever it next runs."""
        with suppress(OSError):
            self._home.keeper_outcome(self.id).write_bytes(msgspec.json.encode(self.mask.value(self.outcome)))
        with trio.move_on_after(_FAREWELL_SECONDS, shield=True):
            for lifeline in self._lifelines:
                with suppress(OSError):
                    lifeline.socket.shutdown(socket.SHUT_WR)
            while self._lifelines:  # noqa: ASYNC110 (the daemon hangs up once it has stored the end)
                await trio.sleep(0.005)

    async def _serve_claim(self, stream: trio.SocketStream) -> None:
        with closing(FrameStream(stream)) as lifeline, suppress(OSError, ProtocolError):
            claim = bus.decode(await lifeline.receive() or b"", bus.decoder(Claim))
            if not tokens.matches(claim.secret, tokens.token_hash(self._home.secret())):
                return
            await self._opened.wait()
            listener = self._listeners.get(claim.point)
            rights = (
                [(socket.SOL_SOCKET, socket.SCM_RIGHTS, listener.fileno().to_bytes(4, sys.byteorder))]
                if listener
                else []
            )
            shared = self.environment if claim.point == "mcp" else {}
            self._lifelines.add(lifeline)
            try:
                await lifeline.socket.sendmsg([b"\0"], rights)
                await lifeline.send(
                    Handover({os.fsencode(name): os.fsencode(value) for name, value in shared.items()}, self._secrets)
                )
                while (body := await lifeline.receive()) is not None:
                    self._tell(bus.decode(body, bus.decoder(Tell)).text)
            finally:
                self._lifelines.discard(lifeline)
