"""Starts the sandbox init, in a sandbox or under a watcher alone, and stops it."""

import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import trio

from barry.clients import client_command
from barry.home import Home
from barry.ipc import commands
from barry.ipc.wire import listen
from barry.protocol.keeper import MOST_LISTENERS
from barry.protocol.messages import Refusal
from barry.sandbox.control import control_socket_of
from barry.sandbox.watcher.plan import ProgramPlan, WatchPlan
from barry.sandbox.watcher.start import watcher_command

# The terminal signals its whole foreground group, and the sandbox must outlast a Ctrl-C that is meant for the harness.
_IGNORING_SIGNALS = ("/bin/sh", "-c", 'trap "" INT QUIT TERM HUP; exec "$@"', "sh")
_EXIT_SECONDS = 2
_NO_WATCHER = "the program watcher could not start{}. `program_watcher: false` in the identity does without it."


class StartFailed(Refusal):
    def __init__(self, reason: str) -> None:
        super().__init__(f"the sandbox could not start ({reason}). `barry doctor` checks it.")
        self.reason = reason


class Launcher(NamedTuple):
    """What starts the sandbox init."""

    command: Sequence[str]
    descriptors: Sequence[int]
    ports_inside: Sequence[int] = ()
    """For the sandbox init to listen on. 0 means any free port."""


class StartedInit(NamedTuple):
    listeners: list[socket.socket]
    watches_git: bool


async def start_init(
    stack: ExitStack,
    launcher: Launcher,
    control_socket: Path,
    *,
    ruleset: BinaryIO | None = None,
    watcher: socket.socket | None = None,
    needs_watcher: bool = False,
    once_spawned: ExitStack | None = None,
) -> StartedInit:
    """`once_spawned` is closed as soon as the launcher has inherited its descriptors."""
    connection, init_end = socket.socketpair()
    stack.enter_context(connection)
    errors = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (the stack closes it)
    with init_end, listen(control_socket) as control_listener, once_spawned or ExitStack():
        descriptors = [it.fileno() if it else -1 for it in (init_end, control_listener, ruleset, watcher)]
        init = [*client_command("sandbox_init.py"), *map(str, [*descriptors, *launcher.ports_inside])]
        # Not by trio, which would start it from a short-lived thread: bubblewrap dies with the thread that started it.
        start: Any = partial(commands.RemoteProcess, commands.client.dial()) if commands.client else subprocess.Popen
        process = start(
            [*_IGNORING_SIGNALS, *launcher.command, *init],
            env={},
            cwd="/",
            stdin=subprocess.DEVNULL,
            # Bubblewrap binds a terminal as /dev/console. A pipe is not passed on, or its reader would wait for EOF.
            stdout=None if os.isatty(1) and not once_spawned else subprocess.DEVNULL,
            stderr=errors.fileno(),
            pass_fds=[*(it for it in descriptors if it >= 0), *launcher.descriptors],
        )
    stack.callback(_stop_init, process, connection)
    await trio.lowlevel.wait_readable(connection)
    ready, descriptors, _, _ = socket.recv_fds(connection, 1, MOST_LISTENERS)
    listeners = [stack.enter_context(socket.socket(fileno=listener)) for listener in descriptors]
    if not ready:
        _stop_init(process, connection)
        reason = os.pread(errors.fileno(), 1 << 16, 0).decode(errors="replace").strip().rpartition("\n")[2]
        raise StartFailed(reason or "it gave no reason")
    if needs_watcher and ready == b"!":  # the gate would let through what it expects the watcher to judge
        raise Refusal(_NO_WATCHER.format(""))
    return StartedInit(listeners, watches_git=ready == b"g")


def _stop_init(process: subprocess.Popen[bytes] | commands.RemoteProcess, connection: socket.socket) -> None:
    """When the sandbox init exits, the kernel kills all else in its namespace."""
    connection.close()
    watchdog = threading.Timer(_EXIT_SECONDS, process.kill)  # `Popen.wait` would poll if it had a time-out
    watchdog.start()
    try:
        process.wait() if isinstance(process, subprocess.Popen) else process.wait_blocking()
    finally:
        watchdog.cancel()


@asynccontextmanager
async def open_without_sandbox(
    home: Home, session: str, programs: ProgramPlan | None, ruleset: BinaryIO | None = None
) -> AsyncIterator[None]:
    """A sandbox init in no sandbox. It gives the harness and Barry's shell one parent, watched or landlocked."""
    with ExitStack() as stack, ExitStack() as once_spawned:
        plan = WatchPlan(str(home.sessions / session), programs, None)
        watcher = watcher_command(plan, once_spawned) if programs else None
        try:
            await start_init(
                stack,
                Launcher(watcher.words, watcher.descriptors) if watcher else Launcher((), ()),
                control_socket_of(home, session),
                ruleset=ruleset,
                watcher=watcher.init_end if watcher else None,
                needs_watcher=bool(watcher),
                once_spawned=once_spawned,
            )
        except StartFailed as error:
            raise Refusal(_NO_WATCHER.format(f" ({error.reason})") if watcher else str(error)) from None
        yield
