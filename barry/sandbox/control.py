"""The two uses of a sandbox's control socket: to run a command inside, and to connect to a server inside."""

import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import trio

from barry.clients import client_command
from barry.home import SESSION, Home, socket_address
from barry.ipc import sockets

_SECONDS = 5
_LOOPBACK = {"127.0.0.1": (socket.AF_INET, b"4"), "::1": (socket.AF_INET6, b"6")}


def control_socket_of(home: Home, session: str) -> Path:
    return home.session_socket(session, "sandbox")


def enter_command(home: Home, session: str) -> tuple[str, ...]:
    """A prefix that runs a command in the session's sandbox. If there is no sandbox, the command doesn't run."""
    return (*client_command("enter.py"), str(control_socket_of(home, session)))


def without_enter_command(command: Sequence[str]) -> tuple[str | None, Sequence[str]]:
    """The control socket that a command's prefix names, if it has that prefix, and the command itself."""
    prefix = client_command("enter.py")
    return (
        (command[len(prefix)], command[len(prefix) + 1 :]) if [*command[: len(prefix)]] == prefix else (None, command)
    )


async def dial_inside(control_socket: Path, port: int) -> socket.socket | None:
    """A connection to a server on the sandbox's own loopback, if there is one.

    A socket stays in the network namespace that it was made in, so the sandbox init only has to make one.
    """
    with trio.move_on_after(_SECONDS):
        for address, (family, request) in _LOOPBACK.items():
            with suppress(OSError):
                return await sockets.connect(await _socket_from(control_socket, family, request), (address, port))
    return None


async def dial_on_shared_loopback(session: str, port: int) -> socket.socket | None:
    """A connection to a server of the session's own on macOS, where the host's servers are on the same loopback."""
    from barry.system.leftover_processes import marked_listener  # psutil is slow to import

    with suppress(OSError):
        if address := await trio.to_thread.run_sync(marked_listener, SESSION, session, port):
            return await sockets.dial([address], port)
    return None


async def _socket_from(control_socket: Path, family: socket.AddressFamily, request: bytes) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as init, socket_address(control_socket) as address:
        await sockets.connect(init, address)
        await sockets.send_all(init, request)
        await trio.lowlevel.wait_readable(init)
        _, descriptors, _, _ = socket.recv_fds(init, 1, 1)
    if not descriptors:
        raise ConnectionError("the sandbox init gave no socket")
    os.set_inheritable(descriptors[0], False)
    return socket.socket(family, socket.SOCK_STREAM, fileno=descriptors[0])
