"""The loopback ports that lead into a sandbox (published) and out of it (forwarded)."""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

import trio

from barry.ipc import sockets
from barry.policy.hosts import parse_rule
from barry.policy.requests import is_about_requests
from barry.protocol.keeper import MOST_LISTENERS
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.sandbox.control import dial_inside
from barry.sandbox.rights import for_the_sandbox

_LOCALHOST = "127.0.0.1"


def open_published(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOCALHOST, port))
    except OSError as error:
        raise Refusal(f"can't publish port {port}: {os.strerror(error.errno or 0).lower()}.") from None


async def serve_published(listener: socket.socket, control_socket: Path) -> None:
    async def relay_inwards(client: socket.socket) -> None:
        with client:
            if server := await dial_inside(control_socket, listener.getsockname()[1]):
                with server:
                    await sockets.relay(client, server)

    async with trio.open_nursery() as nursery:
        while True:
            nursery.start_soon(relay_inwards, await sockets.accept(listener))


def to_forward(policy: Policy) -> list[int]:
    """The loopback ports that a bound allows by number, for clients that know no proxy, such as a database's.

    Only ports in use are forwarded: a free one is left for a server of the session's own.
    """
    return [port for port in sorted(set(allowed_on_loopback(policy))) if _is_taken(port)][: MOST_LISTENERS - 1]


def allowed_on_loopback(policy: Policy) -> Iterator[int]:
    for bound in for_the_sandbox(policy).bounds:
        for hosts, port in (
            parse_rule(rule.text) for rule in filterfalse(is_about_requests, bound.rules.get("network.allow", ()))
        ):
            if port and any(not isinstance(it, str) and it.is_loopback for it in hosts):
                yield port


def _is_taken(port: int) -> bool:
    for family, address in ((socket.AF_INET, _LOCALHOST), (socket.AF_INET6, "::1")):
        with suppress(OSError), socket.socket(family) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                trial.bind((address, port))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    return port >= socket.IPPORT_RESERVED  # nothing inside may listen on a lower one
    return False
