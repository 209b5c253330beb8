"""Has another process start a command as its own child: a sandbox init, or the client of a warm keeper.

Both take the requests that `barry/clients/sandbox_init.py` describes.
"""

import marshal
import os
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import trio

from barry.home import socket_address

_PARENT_GONE = 125


class WarmClient(NamedTuple):
    """The `barry` process in the user's terminal, for which this process is the keeper."""

    connection: socket.socket
    pid: int

    def dial(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self.connection, [b"r"], [theirs.fileno()])
        return ours


client: WarmClient | None = None
"""Set in a keeper that `barry/warm/server.py` has forked."""


def need_own_process() -> None:
    """For work that needs the user's own process, as reading the terminal does. It must come before any change.

    A forked keeper is outside the terminal's job control. It ends here, and its client runs the whole command again.
    """
    if client:
        client.connection.send(b"c")
        os._exit(0)


def dial_init(control_socket: Path | str) -> socket.socket:
    with ExitStack() as on_failure, socket_address(control_socket) as address:
        connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        connection.connect(address)
        on_failure.pop_all()
    return connection


class RemoteProcess:
    """The part of `trio.Process` that a keeper needs. The command is killed when the connection closes."""

    def __init__(
        self,
        connection: socket.socket,
        command: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: str,
        start_new_session: bool = False,
        stdin: int | None = None,
        stdout: int | None = None,
        stderr: int | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        """The options are `subprocess.Popen`'s. Raises `OSError`."""
        self._connection = connection
        self.returncode: int | None = None
        pipes: dict[int, trio.lowlevel.FdStream] = {}
        variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items() if name and "=" not in name}
        words = [*map(os.fsencode, command)]
        if any(b"\0" in text for text in (*words, *variables, *variables.values())):
            connection.close()
            raise ValueError("embedded null byte")
        request = marshal.dumps((words, variables, os.fsencode(cwd), start_new_session, *pass_fds))
        with ExitStack() as once_sent, ExitStack() as on_failure:
            on_failure.enter_context(connection)
            streams: list[int] = []
            for number, choice in enumerate((stdin, stdout, stderr)):
                if choice == subprocess.PIPE:
                    ours, theirs = os.pipe()[:: 1 if number else -1]
                    pipes[number] = trio.lowlevel.FdStream(ours)
                elif choice == subprocess.DEVNULL:
                    theirs = os.open(os.devnull, os.O_RDWR)
                else:
                    theirs = os.dup(streams[1] if choice == subprocess.STDOUT else number if choice is None else choice)
                once_sent.callback(os.close, theirs)
                streams.append(theirs)
            socket.send_fds(connection, [b"r"], [*streams, *pass_fds])
            connection.sendall(len(request).to_bytes(4) + request)
            on_failure.pop_all()
        self.stdin, self.stdout, self.stderr = map(pipes.get, range(3))
        self._one_waiter = trio.Lock()

    async def wait(self) -> int:
        async with self._one_waiter:
            if self.returncode is None:
                await trio.lowlevel.wait_readable(self._connection)
        return self.wait_blocking()

    def wait_blocking(self) -> int:
        if self.returncode is None:
            try:
                self.returncode = (self._connection.recv(1) or [_PARENT_GONE])[0]
            except ConnectionError:
                self.returncode = _PARENT_GONE
            self._connection.close()
        return self.returncode

    def terminate(self) -> None:
        self._signal(signal.SIGTERM)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        with suppress(OSError):
            self._connection.send(bytes([number]))


Child = trio.Process | RemoteProcess


async def start_as_the_user(command: Sequence[str], **options: Any) -> Child:
    """`open_process`, but as a child of the user's own process, and so with the user's terminal."""
    if client:
        return RemoteProcess(client.dial(), command, **options)
    return await trio.lowlevel.open_process(command, **options)
