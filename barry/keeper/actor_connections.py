"""A keeper's end of its connections to the daemon's actors, each of which claims one point of the session."""

import array
import socket
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

import trio

from barry.home import Home
from barry.ipc.wire import FrameStream
from barry.protocol import bus
from barry.protocol.framing import ProtocolError
from barry.protocol.keeper import Claim, FromKeeper, Handover, Point, ToKeeper
from barry.secrets import tokens

ENFORCEMENT_POINTS: tuple[Point, ...] = ("gate", "mcp", "proxy")
_HANG_UP_SECONDS = 3


class ActorConnections:
    def __init__(
        self,
        home: Home,
        listeners_for: Callable[[Point], Sequence[socket.socket]],
        handover_for: Callable[[Point], Handover],
        on_message: Callable[[Point, ToKeeper, FrameStream], None],
    ) -> None:
        self._home, self._listeners_for, self._handover_for = home, listeners_for, handover_for
        self._on_message = on_message
        self.session_is_open = trio.Event()
        """No actor is answered before this is set."""
        self._points: dict[FrameStream, Point] = {}
        self._all_gone = trio.Event()

    async def serve(self, stream: trio.SocketStream) -> None:
        with closing(FrameStream(stream)) as connection, suppress(OSError, ProtocolError):
            claim = bus.decode(await connection.receive() or b"", bus.decoder(Claim))
            if not tokens.matches(claim.secret, tokens.token_hash(self._home.secret())):
                return
            await self.session_is_open.wait()
            descriptors = array.array("i", [listener.fileno() for listener in self._listeners_for(claim.point)])
            rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptors)] if descriptors else []
            await connection.socket.sendmsg([b"\0"], rights)
            self._points[connection] = claim.point
            try:
                await connection.send(self._handover_for(claim.point))
                while (body := await connection.receive()) is not None:
                    self._on_message(claim.point, bus.decode(body, bus.decoder(ToKeeper)), connection)
            finally:
                del self._points[connection]
                if not self._points:
                    self._all_gone.set()

    async def send_to(self, points: Sequence[Point], message: FromKeeper) -> None:
        for connection in [connection for connection, point in self._points.items() if point in points]:
            await connection.send(message)

    async def hang_up(self) -> None:
        """Waits for the daemon to hang up too, which it does once it has stored the session's end."""
        self._all_gone = trio.Event()
        for connection in self._points:
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_WR)
        with trio.move_on_after(_HANG_UP_SECONDS, shield=True):
            if self._points:
                await self._all_gone.wait()
