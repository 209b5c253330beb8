"""The bus's listening side: each client that shows a credential gets a link to the router."""

import itertools
import logging
import os
import socket
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from barry.actors.runtime.children import Child
from barry.actors.runtime.connection import Connection, accept, open_connection
from barry.actors.runtime.dynamic import DynamicSupervisor
from barry.actors.runtime.link import Link, Vocabulary
from barry.actors.runtime.router import Router
from barry.protocol import bus
from barry.protocol.framing import MAX_MESSAGE, FrameReader, ProtocolError, frame
from barry.protocol.messages import Refusal, Sender

log = logging.getLogger("bus")

Authenticate = Callable[[str, socket.socket], Awaitable[Sender]]
"""Turns a credential, shown on a socket, into its holder, or raises `Refusal`."""

# Until it has a name, a client can make the daemon hold very little, and not for long.
_HELLO_BYTES = 4096
_HELLO_SECONDS = 10
_FRAME_SECONDS = 30


async def serve_bus(
    listener: socket.socket,
    router: Router,
    words: Vocabulary,
    authenticate: Authenticate,
    still_holds: Callable[[str, Sender], bool] = lambda credential, sender: True,
    *,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve `listener`, which stays the caller's. A client's fault closes that connection alone."""

    async def serve_client(sock: socket.socket, *, task_status: trio.TaskStatus[None]) -> None:
        task_status.started()
        async with open_connection(sock, FrameReader(_HELLO_BYTES)) as connection:
            try:
                if greeted := await _greet(connection, sock, authenticate):
                    await Link(connection, router, words, greeted[1]).run(partial(still_holds, *greeted))
            except (ProtocolError, Refusal) as error:
                log.warning("closed a connection: %s", error)
                connection.send(frame(bus.Rejected(str(error))))

    async with trio.open_nursery() as nursery:
        clients = DynamicSupervisor(nursery)
        task_status.started()
        for number in itertools.count():
            serve = partial(serve_client, await accept(listener))
            clients.start_child(Child(f"bus connection {number}", serve, restart="temporary"))


async def _greet(connection: Connection, sock: socket.socket, authenticate: Authenticate) -> tuple[str, Sender] | None:
    with trio.move_on_after(_HELLO_SECONDS) as waiting:
        body = await connection.receive()
    if waiting.cancelled_caught:
        raise ProtocolError(f"no credential came within {_HELLO_SECONDS} s")
    if body is None:
        return None
    hello = bus.decode_frame(body)
    if not isinstance(hello, bus.Hello):
        raise ProtocolError("the first frame must carry a credential")
    if hello.version != bus.VERSION:
        raise ProtocolError(f"the daemon speaks protocol {bus.VERSION}, and this client {hello.version}")
    sender = await authenticate(hello.credential, sock)
    connection.reader.limit, connection.patience = MAX_MESSAGE, _FRAME_SECONDS
    connection.send(frame(bus.Welcome(os.getpid())))
    return hello.credential, sender
