"""Child processes that never outlive the task that owns them."""

import os
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import trio

from actors.runtime.connection import open_connection
from actors.runtime.link import Link, Vocabulary
from actors.runtime.router import Router
from protocol.framing import FrameReader


class ProcessEnded(Exception):
    """A process that should have gone on running didn't."""


@asynccontextmanager
async def open_process(
    command: Sequence[str], *, shutdown_seconds: float = 5, **options: Any
) -> AsyncIterator[trio.Process]:
    """Start a process in a group of its own. On the way out: ask, wait, kill, and wait for the death."""
    process = await trio.lowlevel.open_process(command, start_new_session=True, **options)
    try:
        yield process
    finally:
        with trio.CancelScope(shield=True):
            process.terminate()
            with trio.move_on_after(shutdown_seconds):
                await process.wait()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


def describe_exit(code: int | None) -> str:
    if code is not None and code < 0:
        return f"was killed by signal {-code}"
    return f"exited with status {code}"


async def run_isolated(
    address: str,
    command: Sequence[str],
    router: Router,
    words: Vocabulary,
    *,
    task_status: trio.TaskStatus[int],
) -> None:
    """Stand in for an actor that `command` runs through `host_isolated`.

    Its link is a socket pair on its standard input: that needs no credential, and closes if either side dies.
    """
    ours, theirs = socket.socketpair()
    with ours, theirs:
        async with (
            open_process(command, stdin=theirs) as process,
            open_connection(ours, FrameReader()) as connection,
        ):
            theirs.close()
            link = Link(connection, router, words, peer=None)

            async def report_ready() -> None:
                await link.ready.wait()
                task_status.started(process.pid)

            with router.registered(address, link):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(report_ready)
                    await link.run()
                    nursery.cancel_scope.cancel()
    raise ProcessEnded(f"its process {describe_exit(process.returncode)}")


async def host_isolated(start: Callable[..., Awaitable[None]], router: Router, words: Vocabulary) -> None:
    """Run one actor in this process until its parent goes away."""
    async with (
        open_connection(socket.socket(fileno=0), FrameReader()) as connection,
        trio.open_nursery() as nursery,
    ):
        router.uplink = link = Link(connection, router, words, peer=None)

        async def start_and_announce() -> None:
            await nursery.start(start)
            link.announce_ready()

        nursery.start_soon(start_and_announce)
        await link.run()
        nursery.cancel_scope.cancel()
