"""The `egress.proxy` actor.

Under a network rule on Linux, a session's listening sockets are made inside its network namespace, so nobody else can
reach them. A session that has a proxy only for its secrets shares the host's network, and gives a password.
"""

import itertools
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import trio

from barry.actors.daemon.memory import keep_large_buffers
from barry.actors.enforcement.point import EnforcementPoint
from barry.actors.enforcement.proxy import http, socks
from barry.actors.enforcement.proxy.egress import HEAD_SECONDS, Destination, Egress, ProxyError
from barry.actors.enforcement.proxy.opened import carry
from barry.actors.enforcement.proxy.upstream_proxy import UpstreamProxies
from barry.actors.enforcement.session import GuardedSession
from barry.actors.runtime.children import Child
from barry.actors.runtime.supervisor import DynamicSupervisor
from barry.ipc import sockets
from barry.policy.decide import CompiledPolicy
from barry.protocol.policy import Policy
from barry.sandbox.control import control_socket_of, dial_inside, dial_on_shared_loopback
from barry.sandbox.rights import for_the_sandbox

MOST_CONNECTIONS = 4096
"""The limit for each session. Further connections wait in the listener's queue."""

_LINGER_SECONDS = 1
_Serve = Callable[[socket.socket, Egress], Awaitable[None]]


class EgressProxy(EnforcementPoint):
    address = "egress.proxy"
    point = "proxy"

    def compile(self, policy: Policy) -> CompiledPolicy:
        return CompiledPolicy(for_the_sandbox(policy))

    async def serve_listeners(self, session: GuardedSession, pool: DynamicSupervisor) -> None:
        keep_large_buffers()
        keeper, control_socket = session.keeper, control_socket_of(self.home, session.live.id)
        proxy_ports = {listener.getsockname()[1] for listener in keeper.listeners}

        async def dial_own_server(port: int) -> socket.socket | None:
            if keeper.proxy.password or port in proxy_ports:  # with no network rule, no server needs to be its own
                return None
            if sys.platform != "linux":
                return await dial_on_shared_loopback(session.live.id, port)
            return await dial_inside(control_socket, port)

        egress = Egress(session, keeper.reachable, UpstreamProxies(keeper.environment), dial_own_server)
        free_connections, numbers = trio.Semaphore(MOST_CONNECTIONS), itertools.count()

        async def serve_client(serve: _Serve, client: socket.socket, *, task_status: trio.TaskStatus[None]) -> None:
            task_status.started()
            try:
                with client, suppress(OSError):
                    await serve(client, egress)
                    await _linger(client)
            finally:
                free_connections.release()

        async def accept_forever(listener: socket.socket, serve: _Serve) -> None:
            while True:
                await free_connections.acquire()
                work = partial(serve_client, serve, await sockets.accept(listener))
                pool.start_child(Child(f"{self.address} connection {next(numbers)}", work, restart="temporary"))

        async with trio.open_nursery() as nursery:
            for index, listener in enumerate(keeper.listeners):
                nursery.start_soon(accept_forever, listener, _serve_forwarded if index else serve_proxied)


async def serve_proxied(client: socket.socket, egress: Egress) -> None:
    first_byte = b""
    with trio.move_on_after(HEAD_SECONDS):
        first_byte = await sockets.receive(client, 1, socket.MSG_PEEK)
    if first_byte:
        await (socks.serve if first_byte[0] == socks.VERSION else http.serve)(client, egress)


async def _serve_forwarded(client: socket.socket, egress: Egress) -> None:
    """Serves a client that dialled a loopback port in the sandbox which is forwarded to the same port on the host."""
    destination = Destination("localhost", client.getsockname()[1])
    with suppress(ProxyError), await egress.open_tunnel("TCP", destination) as server:
        await carry(client, b"", server, destination, egress)


async def _linger(client: socket.socket) -> None:
    """Closing with bytes unread would reset the connection, and the client might never see why it was refused."""
    client.shutdown(socket.SHUT_WR)
    with trio.move_on_after(_LINGER_SECONDS):
        while await sockets.receive(client, 1 << 16):
            pass
