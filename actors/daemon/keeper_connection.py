"""The daemon's end of its connection to a session's keeper. `barry/protocol/keeper.py` describes the exchange."""

import array
import itertools
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

import trio
from msgspec.structs import replace

from barry.home import Home
from barry.ipc.wire import FrameStream, dial
from barry.protocol import bus
from barry.protocol.keeper import (
    MOST_LISTENERS,
    Attached,
    CheckpointTaken,
    Claim,
    FromKeeper,
    Handover,
    Point,
    ShowNotice,
    SwapsChanged,
    TakeCheckpoint,
    ToKeeper,
)


class KeeperConnection:
    def __init__(self, stream: FrameStream, listeners: list[socket.socket], handover: Handover) -> None:
        self.listeners, self.reachable = listeners, handover.reachable
        self.environment = {os.fsdecode(name): os.fsdecode(value) for name, value in handover.environment.items()}
        self.secrets, self.swaps, self.proxy = handover.secrets, handover.swaps, handover.proxy
        self._stream = stream
        self._reported: Attached | None = None
        self._request_ids = itertools.count()
        self._awaited: dict[int, trio.MemorySendChannel[CheckpointTaken]] = {}

    async def wait_closed(self) -> None:
        """Returns when the session is over."""
        while await self.wait_for_events():
            pass

    async def wait_for_events(self) -> bool:
        """True when the keeper has sent something, such as word that its journal has grown. False when it is gone."""
        if (body := await self._stream.receive()) is None:
            return False
        message = bus.decode(body, bus.decoder(FromKeeper))
        if isinstance(message, CheckpointTaken) and message.id in self._awaited:
            self._awaited[message.id].send_nowait(message)
        elif isinstance(message, SwapsChanged):
            self.swaps = message.swaps
        return True

    async def take_checkpoint(self, request: TakeCheckpoint) -> str | None:
        """Returns the keeper's objection to the call. Another task must be in `wait_closed`, to receive that."""
        id = next(self._request_ids)
        self._awaited[id], replies = trio.open_memory_channel[CheckpointTaken](1)
        try:
            with trio.CancelScope(shield=True):  # half a frame would ruin the connection
                await self.send(replace(request, id=id))
            return (await replies.receive()).objection
        finally:
            del self._awaited[id]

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
