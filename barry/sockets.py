"""Plain non-blocking sockets under trio, for relaying bulk traffic with one trip through the scheduler a read."""

import math
import os
import socket
from contextlib import suppress

import trio

# One buffer serves every relay, so that an idle one costs no memory. Nothing awaits while it holds data.
_SHARED = memoryview(bytearray(1 << 18))


async def accept(listener: socket.socket) -> socket.socket:
    """The connection is non-blocking."""
    listener.setblocking(False)
    while True:
        await trio.lowlevel.wait_readable(listener)
        try:
            return _prepared(listener.accept()[0])
        except (BlockingIOError, ConnectionError):
            pass
        except OSError:  # out of descriptors or memory: the connection stays queued
            await trio.sleep(0.1)


async def connect(sock: socket.socket, address: str | tuple[str, int]) -> socket.socket:
    """Returns `sock`, or closes it and raises."""
    try:
        with suppress(BlockingIOError):
            _prepared(sock).connect(address)
        await trio.lowlevel.wait_writable(sock)
        if number := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(number, os.strerror(number))
    except BaseException:
        sock.close()
        raise
    return sock


def _prepared(sock: socket.socket) -> socket.socket:
    sock.setblocking(False)
    if sock.family != socket.AF_UNIX:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


async def receive(sock: socket.socket, most: int, flags: int = 0) -> bytes:
    """Empty once the peer has finished sending."""
    while True:
        await trio.lowlevel.wait_readable(sock)
        with suppress(BlockingIOError):
            return sock.recv(most, flags)


async def send_all(sock: socket.socket, data: bytes) -> None:
    rest = memoryview(data)
    while rest := rest[_send_some(sock, rest) :]:
        await trio.lowlevel.wait_writable(sock)


def _send_some(sock: socket.socket, data: memoryview) -> int:
    try:
        return sock.send(data) if data else 0
    except BlockingIOError:
        return 0


async def relay(one: socket.socket, other: socket.socket, *, idle_seconds: float = math.inf) -> None:
    """Copies both ways until both have finished, either breaks, or neither has sent anything for `idle_seconds`.

    When one side finishes sending, the other is told so and may still answer. A side that doesn't read stops the
    reading from the other.
    """

    async def copy(source: socket.socket, sink: socket.socket) -> None:
        try:
            while True:
                scope.deadline = trio.current_time() + idle_seconds
                await trio.lowlevel.wait_readable(source)
                try:
                    size = source.recv_into(_SHARED)
                except BlockingIOError:
                    continue
                if not size:
                    sink.shutdown(socket.SHUT_WR)
                    return
                if (sent := _send_some(sink, _SHARED[:size])) < size:
                    await send_all(sink, bytes(_SHARED[sent:size]))
        except OSError:
            scope.cancel()

    async with trio.open_nursery() as nursery:
        scope = nursery.cancel_scope
        nursery.start_soon(copy, one, other)
        await copy(other, one)
