"""Plain non-blocking sockets under trio, for relaying bulk traffic with one trip through the scheduler a read."""

import math
import os
import socket
from collections.abc import Sequence
from contextlib import suppress

import trio

# One buffer serves every relay, so that an idle one costs no memory. Nothing awaits while it holds data.
_SHARED = memoryview(bytearray(1 << 18))
_NEXT_ADDRESS_SECONDS = 0.25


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
        if not _is_connected(sock):
            await trio.lowlevel.wait_writable(sock)
        if number := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(number, os.strerror(number))
    except BaseException:
        sock.close()
        raise
    return sock


async def dial(addresses: Sequence[str], port: int) -> socket.socket:
    """The next address is tried as soon as one fails or is slow, and the first to answer wins (RFC 8305)."""
    if len(addresses) == 1:
        family = socket.AF_INET6 if ":" in addresses[0] else socket.AF_INET
        return await connect(socket.socket(family), (addresses[0], port))
    connected: list[socket.socket] = []
    errors = [OSError("no address")]

    async def attempt(address: str, failed: trio.Event) -> None:
        try:
            connected.append(await dial([address], port))
            nursery.cancel_scope.cancel()
        except OSError as error:
            errors.append(error)
            failed.set()

    try:
        async with trio.open_nursery() as nursery:
            for address in addresses:
                nursery.start_soon(attempt, address, failed := trio.Event())
                with trio.move_on_after(_NEXT_ADDRESS_SECONDS):
                    await failed.wait()
        if not connected:
            raise errors[-1]
        return connected.pop()
    finally:
        for spare in connected:
            spare.close()


def _is_connected(sock: socket.socket) -> bool:
    """As it is at once, when the server is on this machine."""
    with suppress(OSError):
        sock.getpeername()
        return True
    return False


def _prepared(sock: socket.socket) -> socket.socket:
    sock.setblocking(False)
    if sock.family != socket.AF_UNIX:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def at_hand(sock: socket.socket, most: int, flags: int = 0) -> bytes | None:
    """What has arrived already, if anything. Not for a loop, which would never let another task run."""
    try:
        return sock.recv(most, flags)
    except BlockingIOError:
        return None


async def receive(sock: socket.socket, most: int, flags: int = 0) -> bytes:
    """Empty once the peer has finished sending."""
    while True:
        await trio.lowlevel.wait_readable(sock)
        if (data := at_hand(sock, most, flags)) is not None:
            return data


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
