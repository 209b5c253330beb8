"""Passes each `barry` command that starts a session to the process that forks keepers (`barry/warm/server.py`)."""

import socket
import subprocess
from contextlib import suppress

import trio

from barry.actors.daemon.authentication import runs_in_a_session
from barry.home import Home
from barry.ipc import sockets
from barry.ipc.wire import listen
from barry.lifecycle import PYTHON
from barry.warm.client import SOCKET

_IDLE_SECONDS = 12 * 3600


async def serve_launches(home: Home) -> None:
    """The server starts with the first launch. A client whose connection is closed unanswered starts cold."""
    with listen(home.root / SOCKET) as listener:
        listener.setblocking(False)
        while True:
            await trio.lowlevel.wait_readable(listener)
            await _serve_until_the_server_ends(home, listener)


async def _serve_until_the_server_ends(home: Home, listener: socket.socket) -> None:
    ours, theirs = socket.socketpair()
    with ours, trio.CancelScope() as serving:
        try:
            with theirs, home.log("keepers").open("ab") as log:
                command, quiet = [*PYTHON, "-m", "barry.warm.server"], subprocess.DEVNULL
                server = await trio.lowlevel.open_process(
                    command, stdin=theirs, stdout=quiet, stderr=log, start_new_session=True
                )
        except OSError:
            (await sockets.accept(listener)).close()
            return
        ours.setblocking(False)
        try:
            while True:
                serving.relative_deadline = _IDLE_SECONDS
                with await sockets.accept(listener) as client:
                    # Its keeper would be outside that session, and so be taken for the owner.
                    if not runs_in_a_session(client, home):
                        socket.send_fds(ours, [b"l"], [client.fileno()])
        except OSError:  # the server has ended, as it does when the code changes
            return
        finally:
            with suppress(OSError):
                server.kill()  # only the server: each keeper goes on with its session
            with trio.CancelScope(shield=True):
                await server.wait()
