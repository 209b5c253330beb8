"""Follows and ends the keepers of tasks. They outlive the daemon, which finds them again by their sockets."""

import os
import shutil
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from barry.home import Home, socket_address
from barry.runs.progress import TaskResult
from barry.runs.tasks import TASK, TaskFiles
from barry.system.leftover_processes import kill_marked

_EXIT_SECONDS = 10


async def is_started(files: TaskFiles) -> bool:
    """In this order, since a keeper that is dead will make no folder later."""
    if keeper_connection := await _dial(files):
        await keeper_connection.aclose()
        return True
    return files.folder.exists()


async def follow(files: TaskFiles, fold: Callable[[], Awaitable[None]]) -> TaskResult:
    """Until the task has ended. `fold` is called whenever its log may have grown."""
    if keeper_connection := await _dial(files):
        async with keeper_connection:
            with suppress(trio.BrokenResourceError):
                while not files.ending.exists() and await keeper_connection.receive_some():
                    await fold()
    await fold()
    if not files.folder.exists():
        return TaskResult("unstarted", "its keeper did not start")
    return files.read_ending() or TaskResult("interrupted", "its keeper was killed, or the machine went down")


async def dismiss(files: TaskFiles, task: str) -> bool:
    """Says whether all of the task's processes are dead."""
    if keeper_connection := await _dial(files):
        async with keeper_connection:
            with trio.move_on_after(_EXIT_SECONDS) as patience, suppress(trio.BrokenResourceError):
                await keeper_connection.send_all(b"\0")
                async for _ in keeper_connection:
                    pass
            if patience.cancelled_caught:  # its lifeline is open, so the number is still its own
                with suppress(OSError, ValueError):
                    os.kill(int(files.pid.read_text()), signal.SIGKILL)
    return await trio.to_thread.run_sync(kill_marked, TASK, task)


def clear(files: TaskFiles) -> None:
    files.socket.unlink(missing_ok=True)
    shutil.rmtree(files.folder, ignore_errors=True)


def sweep(home: Home, is_left_over: Callable[[str], bool]) -> None:
    """What a crash left of tasks that nobody will follow."""
    for task in {path.name.removesuffix(".task") for path in (*home.tasks.glob("*"), *home.run.glob("*.task"))}:
        if is_left_over(task):
            kill_marked(TASK, task)
            clear(TaskFiles(home, task))


async def _dial(files: TaskFiles) -> trio.SocketStream | None:
    try:
        with socket_address(files.socket) as address:
            return await trio.open_unix_socket(address)
    except (FileNotFoundError, ConnectionError):
        return None
