"""A stream socket with whole-message reads, and writes that never make the writer wait."""

import math
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from barry.protocol.framing import MAX_MESSAGE, FrameReader, LineReader, ProtocolError

# Shared, since a new buffer for each read is slow at this size. Nothing awaits while it holds data.
_READ_BUFFER = memoryview(bytearray(1 << 18))
_OUTBOX_LIMIT = 2 * MAX_MESSAGE
_FLUSH_SECONDS = 1


class Connection:
    """Works on the bare socket: a write that fits the kernel's buffer costs no trip through the scheduler."""

    def __init__(self, sock: socket.socket, reader: FrameReader | LineReader) -> None:
        sock.setblocking(False)
        self.reader = reader
        self.message_seconds = math.inf
        """The seconds that the peer has to finish a message that it has begun."""
        self._socket, self._descriptor = sock, sock.fileno()
        self._outbox = bytearray()
        self._flusher = trio.lowlevel.ParkingLot()
        self._disconnected = False

    async def receive(self) -> bytes | None:
        """The next message, or None once the peer is gone. Raises `ProtocolError`."""
        deadline = math.inf
        while (message := self.reader.take()) is None:
            if self.reader.buffered:
                deadline = min(deadline, trio.current_time() + self.message_seconds)
                with trio.move_on_at(deadline) as timeout:
                    await trio.lowlevel.wait_readable(self._descriptor)
                if timeout.cancelled_caught:
                    raise ProtocolError(f"a message took more than {self.message_seconds:g} s to arrive")
            else:
                await trio.lowlevel.wait_readable(self._descriptor)
            try:
                size = self._socket.recv_into(_READ_BUFFER)
            except BlockingIOError:
                continue
            except OSError:
                return None
            if not size:
                return None
            self.reader.feed(_READ_BUFFER[:size])
        return None if self._disconnected else message

    def send(self, data: bytes) -> None:
        """Queue bytes. A peer that has stopped reading is disconnected, and so never delays the writer."""
        if self._disconnected:
            return
        if len(self._outbox) + len(data) > _OUTBOX_LIMIT:
            self._disconnect()
        elif self._outbox:
            self._outbox += data
        elif (sent := self._write(data)) < len(data):
            self._outbox += memoryview(data)[sent:]
            self._flusher.unpark()

    def _write(self, data: bytes | bytearray) -> int:
        try:
            return self._socket.send(data)
        except BlockingIOError:
            return 0
        except OSError:
            self._disconnect()
            return len(data)

    def _disconnect(self) -> None:
        self._disconnected = True
        self._outbox = bytearray()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # wakes `receive`

    async def _flush(self) -> None:
        while self._outbox:
            await trio.lowlevel.wait_writable(self._socket)
            sent = self._write(self._outbox)
            del self._outbox[:sent]

    async def _flush_forever(self) -> None:
        while True:
            await self._flush()
            await self._flusher.park()


@asynccontextmanager
async def open_connection(sock: socket.socket, reader: FrameReader | LineReader) -> AsyncIterator[Connection]:
    """Takes over `sock`. On exit, queued bytes get a second to be sent, and then the socket is closed."""
    connection = Connection(sock, reader)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(connection._flush_forever)
            yield connection
            nursery.cancel_scope.cancel()
        with trio.move_on_after(_FLUSH_SECONDS):
            await connection._flush()
    finally:
        connection._disconnect()
        sock.close()


async def accept(listener: socket.socket) -> socket.socket:
    listener.setblocking(False)
    while True:
        await trio.lowlevel.wait_readable(listener)
        try:
            return listener.accept()[0]
        except (BlockingIOError, ConnectionError):
            pass
        except OSError:  # out of descriptors or memory: the connection stays queued
            await trio.sleep(0.1)
