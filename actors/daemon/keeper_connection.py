"""The daemon's end of its connection to a session's keeper. `barry/protocol/keeper.py` describes the exchange."""

import array
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from barry.home import Home
from barry.ipc.wire import FrameStream, dial
from barry.protocol import bus
from barry.protocol.keeper import MOST_LISTENERS, Attached, Claim, Handover, Point, ShowNotice, ToKeeper


class KeeperConnection:
    def __init__(self, stream: FrameStream, listeners: list[socket.socket], handover: Handover) -> None:
        self.listeners, self.reachable = listeners, handover.reachable
        self.environment = {os.fsdecode(name): os.fsdecode(value) for name, value in handover.environment.items()}
        self.secrets = handover.secrets
        self._stream = stream
        self._reported: Attached | None = None

    async def wait_closed(self) -> None:
        """Returns when the session is over."""
        while await self.wait_for_events():
            pass

    async def wait_for_events(self) -> bool:
        """True when the keeper's journal has grown, and False when the session is over."""
        return await self._stream.receive() is not None

    async def send(self, message: ToKeeper) -> None:
        await self._stream.send(message)

    async def show_notice(self, text: str) -> None:
        await self.send(ShowNotice(text))

    async def report_attached(self, conversation: str | None = None) -> None:
        """Tells the keeper that the harness has connected to this point, unless the keeper knows all of that."""
        if not self._reported or conversation not in (None, self._reported.conversation):
            self._reported = Attached(conversation)
            await self.send(self._reported)


@asynccontextmanager
async def connect_to_keeper(home: Home, session: str, point: Point) -> AsyncIterator[KeeperConnection | None]:
    """Yields None if the keeper is gone."""
    try:
        stream = await dial(home.keeper_socket(session))
    except (FileNotFoundError, ConnectionError):
        yield None
        return
    listeners = []
    try:
        await stream.send(Claim(home.secret(), point))
        with suppress(ConnectionError):
            listeners = await _receive_sockets(stream)
        body = await stream.receive()
        yield None if body is None else KeeperConnection(stream, listeners, bus.decode(body, bus.decoder(Handover)))
    finally:
        with closing(stream):
            for listener in listeners:
                listener.close()


async def _receive_sockets(stream: FrameStream) -> list[socket.socket]:
    _, ancillary, _, _ = await stream.socket.recvmsg(1, socket.CMSG_SPACE(MOST_LISTENERS * array.array("i").itemsize))
    received = [socket.socket(fileno=number) for _, _, data in ancillary for number in array.array("i", data)]
    for listener in received:
        listener.set_inheritable(False)
    return received
