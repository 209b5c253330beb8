"""Starts, follows and stops the keepers of tasks. They outlive the daemon, which finds them again by their sockets."""

import os
import shutil
import signal
import socket
import subprocess
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from barry.home import Home, socket_address
from barry.ipc import sockets
from barry.ipc.wire import listen
from barry.lifecycle import PYTHON
from barry.protocol.framing import encode
from barry.protocol.runs import TaskResult
from barry.runs.tasks import TASK, Task, TaskFiles
from barry.system.leftover_processes import kill_marked

_EXIT_SECONDS = 10
_IDLE_SECONDS = 300
_MOST_FREE = 2


class KeeperPool:
    """Gives each task to a free keeper, or to a new one from the fork server. All stop after a while with no task."""

    def __init__(self, home: Home, nursery: trio.Nursery) -> None:
        self._home, self._nursery = home, nursery
        self._server: socket.socket | None = None
        self._free: list[socket.socket] = []
        self._idle = trio.CancelScope()
        self._lock = trio.Lock()

    async def launch(self, task: Task, files: TaskFiles) -> None:
        """The task's socket listens before the keeper gets it, so a keeper that is starting never looks dead."""
        keeper = self._free.pop() if self._free else await self._new_keeper()
        self._idle.relative_deadline = _IDLE_SECONDS
        self._nursery.start_soon(self._take_back, keeper)
        ours, theirs = socket.socketpair()
        with ours, suppress(ConnectionError):  # `follow` then reports that the keeper never started
            with theirs, listen(files.socket) as listener:
                socket.send_fds(keeper, [b"t"], [listener.fileno(), theirs.fileno()])
            ours.setblocking(False)
            await sockets.send_all(ours, encode(task))

    async def _take_back(self, keeper: socket.socket) -> None:
        is_free = False
        try:
            with suppress(ConnectionError):
                is_free = bool(await sockets.receive(keeper, 1))
        finally:
            if is_free and self._server and len(self._free) < _MOST_FREE:
                self._free.append(keeper)
            else:
                keeper.close()

    async def _new_keeper(self) -> socket.socket:
        async with self._lock:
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
                process.kill()  # only the fork server: each keeper finishes its task
                with trio.CancelScope(shield=True):
                    await process.wait()


async def is_started(files: TaskFiles) -> bool:
    """The socket is checked before the folder, since a keeper that is dead can't make the folder later."""
    if keeper_connection := await _connect(files):
        await keeper_connection.aclose()
        return True
    return files.folder.exists()


async def follow(files: TaskFiles, on_log_growth: Callable[[], Awaitable[None]]) -> TaskResult:
    if keeper_connection := await _connect(files):
        async with keeper_connection:
            with suppress(trio.BrokenResourceError):
                while not files.result.exists() and await keeper_connection.receive_some():
                    await on_log_growth()
    await on_log_growth()
    if not files.folder.exists():
        return TaskResult("unstarted", "its keeper did not start")
    return files.read_result() or TaskResult("interrupted", "its keeper was killed, or the machine went down")


async def stop(files: TaskFiles, task: str) -> bool:
    """Returns whether all of the task's processes are dead."""
    if keeper_connection := await _connect(files):
        async with keeper_connection:
            with trio.move_on_after(_EXIT_SECONDS) as time_limit, suppress(trio.BrokenResourceError):
                await keeper_connection.send_all(b"\0")
                async for _ in keeper_connection:
                    pass
            if time_limit.cancelled_caught:  # its connection is still open, so the pid has not been reused
                with suppress(OSError, ValueError):
                    os.kill(int(files.pid.read_text()), signal.SIGKILL)
    return await trio.to_thread.run_sync(kill_marked, TASK, task)


def clear(files: TaskFiles) -> None:
    files.socket.unlink(missing_ok=True)
    shutil.rmtree(files.folder, ignore_errors=True)


def sweep(home: Home, is_left_over: Callable[[str], bool]) -> None:
    """Kill the processes and delete the files that a crash left of tasks which nothing will follow."""
    for task in {path.name.removesuffix(".task") for path in (*home.tasks.glob("*"), *home.run.glob("*.task"))}:
        if is_left_over(task):
            kill_marked(TASK, task)
            clear(TaskFiles(home, task))


async def _connect(files: TaskFiles) -> trio.SocketStream | None:
    try:
        with socket_address(files.socket) as address:
            return await trio.open_unix_socket(address)
    except (FileNotFoundError, ConnectionError):
        return None
