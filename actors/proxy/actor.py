"""The `egress.proxy` actor.

On Linux a session's listening sockets are made inside its network namespace, so nobody else can reach them and a
connection needs no token.
"""

import itertools
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import trio

from actors.enforcement import EnforcementPoint, GuardedSession
from actors.proxy import http, socks
from actors.proxy.company import CompanyProxies
from actors.proxy.egress import HEAD_SECONDS, Destination, Egress, Refused, tunnel
from actors.runtime.bell import Room
from actors.runtime.children import Child
from actors.runtime.dynamic import DynamicSupervisor
from barry import sockets
from barry.policy.decide import Compiled
from barry.sandbox.door import dial_inside, door_of
from barry.sandbox.rights import for_the_sandbox
from protocol import proxy
from protocol.policy import Policy

MOST_CONNECTIONS = 4096
"""For each session. Any more wait in the listener's queue."""

_LINGER_SECONDS = 1
_Serve = Callable[[socket.socket, Egress], Awaitable[None]]


class EgressProxy(EnforcementPoint):
    address = proxy.ADDRESS
    point = "proxy"

    def compile(self, policy: Policy) -> Compiled:
        return Compiled(for_the_sandbox(policy))

    async def serve_listeners(self, session: GuardedSession, pool: DynamicSupervisor) -> None:
        lifeline, door = session.lifeline, door_of(self.home, session.live.id)
        ours = {listener.getsockname()[1] for listener in lifeline.listeners}

        async def own_server(port: int) -> socket.socket | None:
            # Without a network namespace, any server on the machine would pass for the session's own.
            return await dial_inside(door, port) if sys.platform == "linux" and port not in ours else None

        egress = Egress(session, lifeline.reachable, CompanyProxies(lifeline.environment), own_server)
        room, numbers = Room(MOST_CONNECTIONS), itertools.count()

        async def attend(serve: _Serve, client: socket.socket, *, task_status: trio.TaskStatus[None]) -> None:
            task_status.started()
            try:
                with client, suppress(OSError):
                    await serve(client, egress)
                    await _linger(client)
            finally:
                room.leave()

        async def accept_forever(listener: socket.socket, serve: _Serve) -> None:
            while True:
                await room.enter()
                work = partial(attend, serve, await sockets.accept(listener))
                pool.start_child(Child(f"{self.address} connection {next(numbers)}", work, restart="temporary"))

        async with trio.open_nursery() as nursery:
            for index, listener in enumerate(lifeline.listeners):
                nursery.start_soon(accept_forever, listener, _serve_forwarded if index else serve_proxied)


async def serve_proxied(client: socket.socket, egress: Egress) -> None:
    if (first := sockets.at_hand(client, 1, socket.MSG_PEEK)) is None:
        with trio.move_on_after(HEAD_SECONDS):
            first = await sockets.receive(client, 1, socket.MSG_PEEK)
    if first:
        await (socks.serve if first[0] == socks.VERSION else http.serve)(client, egress)


async def _serve_forwarded(client: socket.socket, egress: Egress) -> None:
    """The client dialled a loopback port that stands for the same one on the host."""
    with (
        suppress(Refused),
        await egress.open_tunnel("TCP", Destination("localhost", client.getsockname()[1])) as server,
    ):
        await tunnel(client, server)


async def _linger(client: socket.socket) -> None:
    """Closing with bytes unread would reset the connection, and the client might never see why it was refused."""
    if sockets.at_hand(client, 1) == b"":
        return
    client.shutdown(socket.SHUT_WR)
    with trio.move_on_after(_LINGER_SECONDS):
        while await sockets.receive(client, 1 << 16):
            pass
