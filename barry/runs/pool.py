"""Hands each task to a keeper: one that is free, or else a new one from the fork server."""

import socket
import subprocess
from contextlib import suppress

import trio

from barry.home import Home
from barry.ipc import sockets
from barry.ipc.wire import listen
from barry.lifecycle import PYTHON
from barry.protocol.framing import encode
from barry.runs.tasks import Task, TaskFiles

_IDLE_SECONDS = 300
_MOST_FREE = 2


class Pool:
    """Its processes start on first use, and all stop once no task has come for a while."""

    def __init__(self, home: Home, nursery: trio.Nursery) -> None:
        self._home, self._nursery = home, nursery
        self._server: socket.socket | None = None
        self._free: list[socket.socket] = []
        self._idle = trio.CancelScope()
        self._turn = trio.Lock()

    async def launch(self, task: Task, files: TaskFiles) -> None:
        """Its socket listens from before the hand-over, so there is no moment at which a keeper to be looks dead."""
        line = self._free.pop() if self._free else await self._new_keeper()
        self._idle.relative_deadline = _IDLE_SECONDS
        self._nursery.start_soon(self._take_back, line)
        ours, theirs = socket.socketpair()
        with ours, suppress(ConnectionError):  # following it then finds that it never started
            with theirs, listen(files.socket) as listener:
                socket.send_fds(line, [b"t"], [listener.fileno(), theirs.fileno()])
            ours.setblocking(False)
            await sockets.send_all(ours, encode(task))

    async def _take_back(self, line: socket.socket) -> None:
        is_free = False
        try:
            with suppress(ConnectionError):
                is_free = bool(await sockets.receive(line, 1))
        finally:
            if is_free and self._server and len(self._free) < _MOST_FREE:
                self._free.append(line)
            else:
                line.close()

    async def _new_keeper(self) -> socket.socket:
        async with self._turn:
            server = self._server or await self._nursery.start(self._run_server)
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):
            socket.send_fds(server, [b"k"], [theirs.fileno()])
        ours.setblocking(False)
        return ours

    async def _run_server(self, *, task_status: trio.TaskStatus[socket.socket]) -> None:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, self._home.log("keepers").open("ab") as log:
                command = [*PYTHON, "-m", "barry.keeper.fork_server"]
                process = await trio.lowlevel.open_process(
                    command, stdin=theirs, stdout=subprocess.DEVNULL, stderr=log, start_new_session=True
                )
            ours.setblocking(False)
            self._server = ours
            try:
                with trio.CancelScope() as self._idle:
                    task_status.started(ours)
                    await process.wait()
            finally:
                self._server = None
                while self._free:
                    self._free.pop().close()
        await process.wait()
