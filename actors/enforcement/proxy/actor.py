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

from barry.actors.enforcement.point import EnforcementPoint
from barry.actors.enforcement.proxy import http, socks
from barry.actors.enforcement.proxy.egress import HEAD_SECONDS, Destination, Egress, Refused, tunnel
from barry.actors.enforcement.proxy.upstream_proxy import UpstreamProxies
from barry.actors.enforcement.session import GuardedSession
from barry.actors.runtime.children import Child
from barry.actors.runtime.dynamic import DynamicSupervisor
from barry.actors.runtime.notify import Room
from barry.ipc import sockets
from barry.policy.decide import CompiledPolicy
from barry.protocol import proxy
from barry.protocol.policy import Policy
from barry.sandbox.control import dial_inside, door_of
from barry.sandbox.rights import for_the_sandbox

MOST_CONNECTIONS = 4096
"""For each session. Any more wait in the listener's queue."""

_LINGER_SECONDS = 1
_Serve = Callable[[socket.socket, Egress], Awaitable[None]]


class EgressProxy(EnforcementPoint):
    address = proxy.ADDRESS
    point = "proxy"

    def compile(self, policy: Policy) -> CompiledPolicy:
        return CompiledPolicy(for_the_sandbox(policy))

    async def serve_listeners(self, session: GuardedSession, pool: DynamicSupervisor) -> None:
        keeper, door = session.keeper, door_of(self.home, session.live.id)
        ours = {listener.getsockname()[1] for listener in keeper.listeners}

        async def own_server(port: int) -> socket.socket | None:
            # Without a network namespace, any server on the machine would pass for the session's own.
            return await dial_inside(door, port) if sys.platform == "linux" and port not in ours else None

        egress = Egress(session, keeper.reachable, UpstreamProxies(keeper.environment), own_server)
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
            for index, listener in enumerate(keeper.listeners):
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
