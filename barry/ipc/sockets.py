"""Accepting, dialling and relaying under trio. The sockets are plain ones, since most are passed between processes."""

import math
import socket
from collections.abc import Sequence
from contextlib import suppress

import trio
from trio.socket import from_stdlib_socket

# One buffer serves every relay, so that an idle one costs no memory. Nothing awaits while it holds data.
_RELAY_BUFFER = memoryview(bytearray(1 << 18))
_NEXT_ADDRESS_SECONDS = 0.25


async def accept(listener: socket.socket) -> socket.socket:
    """Unlike trio's `SocketListener`, this waits out a shortage of descriptors."""
    listener.setblocking(False)
    while True:
        await trio.lowlevel.wait_readable(listener)
        try:
            return _configured(listener.accept()[0])
        except (BlockingIOError, ConnectionError):
            pass
        except OSError:  # out of descriptors or memory: the connection stays queued
            await trio.sleep(0.1)


async def connect(sock: socket.socket, address: str | tuple[str, int]) -> socket.socket:
    """Returns `sock`, or closes it and raises."""
    try:
        await from_stdlib_socket(_configured(sock)).connect(address)
    except BaseException:
        sock.close()
        raise
    return sock


async def dial(addresses: Sequence[str], port: int) -> socket.socket:
    """Tries the next address as soon as one fails or is slow, and the first to answer wins (RFC 8305).

    `trio.open_tcp_stream` does the same, but only for a name, which it would look up again after it was judged.
    """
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
        for loser in connected:
            loser.close()


def _configured(sock: socket.socket) -> socket.socket:
    sock.setblocking(False)
    if sock.family != socket.AF_UNIX:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


async def receive(sock: socket.socket, max_bytes: int, flags: int = 0) -> bytes:
    """Returns no bytes once the peer has finished sending."""
    return await from_stdlib_socket(sock).recv(max_bytes, flags)


async def send_all(sock: socket.socket, data: bytes) -> None:
    unsent = memoryview(data)
    while unsent:
        unsent = unsent[await from_stdlib_socket(sock).send(unsent) :]


async def relay(one: socket.socket, other: socket.socket, *, idle_seconds: float = math.inf) -> None:
    """Copies both ways until both have finished, either breaks, or neither has sent anything for `idle_seconds`.

    When one side finishes sending, the other is told so and may still answer. A side that doesn't read stops the
    reading from the other.

    This works on the bare sockets because the same loop over `trio.SocketStream` took a quarter more CPU time.
    """

    async def copy(source: socket.socket, sink: socket.socket) -> None:
        try:
            while True:
                scope.deadline = trio.current_time() + idle_seconds
                await trio.lowlevel.wait_readable(source)
                try:
                    size = source.recv_into(_RELAY_BUFFER)
                except BlockingIOError:
                    continue
                if not size:
                    sink.shutdown(socket.SHUT_WR)
                    return
                sent = 0
                with suppress(BlockingIOError):
                    sent = sink.send(_RELAY_BUFFER[:size])
                await send_all(sink, bytes(_RELAY_BUFFER[sent:size]))
        except OSError:
            scope.cancel()

    async with trio.open_nursery() as nursery:
        scope = nursery.cancel_scope
        nursery.start_soon(copy, one, other)
        await copy(other, one)
