"""Child processes that never outlive the task that owns them, and the actors that run isolated in such processes."""

import logging
import os
import signal
import socket
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import trio

from barry.actors.runtime.bus import Link, Vocabulary
from barry.actors.runtime.children import describe_error
from barry.actors.runtime.connection import open_connection
from barry.actors.runtime.prefork import PreforkedProcess
from barry.actors.runtime.router import Router
from barry.protocol.framing import FrameReader

DIE_WITH_PARENT = ("sh", "-c", 'exec 3<&0; (read -r _ <&3; kill 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-', "sh")
"""A prefix for a command whose input is a pipe. The command's process group ends when the pipe's writer dies."""

_READY_SECONDS = 60
_EXIT_SECONDS = 5
_LONGEST_LOG_LINE = 1 << 18


class ProcessEnded(Exception):
    """A process that should have gone on running didn't."""


@asynccontextmanager
async def open_process(
    command: Sequence[str], *, shutdown_seconds: float = 5, **options: Any
) -> AsyncIterator[trio.Process]:
    """Start a process in a group of its own. On exit, terminate it, and kill its group after a grace period."""
    process = await trio.lowlevel.open_process(command, start_new_session=True, **options)
    try:
        yield process
    finally:
        await stop_process(process, shutdown_seconds)


async def stop_process(process: trio.Process | PreforkedProcess, shutdown_seconds: float) -> None:
    with trio.CancelScope(shield=True):
        process.terminate()
        with trio.move_on_after(shutdown_seconds):
            await process.wait()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            await pipe.aclose()


@asynccontextmanager
async def _open_linked_process(
    command: Sequence[str], preforked: PreforkedProcess | None
) -> AsyncIterator[tuple[trio.Process | PreforkedProcess, socket.socket]]:
    if preforked:
        with preforked.link:
            try:
                preforked.wake()
                yield preforked, preforked.link
            finally:
                await stop_process(preforked, _EXIT_SECONDS)
        return
    ours, theirs = socket.socketpair()
    with ours, theirs:
        async with open_process(command, stdin=theirs, stderr=subprocess.PIPE) as process:
            theirs.close()
            yield process, ours


def describe_exit(code: int | None) -> str:
    if code is not None and code < 0:
        return f"was killed by signal {-code}"
    return f"exited with status {code}"


async def log_lines(stream: trio.abc.ReceiveStream, name: str, on_line: Callable[[str], None] = lambda _: None) -> None:
    """Logs whole lines, so that the log's mask sees each secret in one piece."""

    def log_line(line: bytes) -> None:
        if text := line.decode(errors="replace").rstrip():
            logging.getLogger(name).info("%s", text)
            on_line(text)

    rest = b""
    async with stream:
        async for chunk in stream:
            *lines, rest = (rest + chunk).split(b"\n")
            if len(rest) > _LONGEST_LOG_LINE:
                lines, rest = [*lines, rest], b""
            for line in lines:
                log_line(line)
    log_line(rest)


async def run_isolated(
    address: str,
    command: Sequence[str],
    router: Router,
    vocabulary: Vocabulary,
    preforked: dict[str, PreforkedProcess],
    *,
    task_status: trio.TaskStatus[int],
) -> None:
    """Run an actor in its preforked process, or else through `command`. That process calls `host_isolated`.

    The link is a socket pair on the process's standard input. It needs no credential, and closes if either side dies.
    """
    async with (
        _open_linked_process(command, preforked.pop(address, None)) as (process, ours),
        open_connection(ours, FrameReader()) as connection,
        trio.open_nursery() as stderr_nursery,
    ):
        assert process.stderr
        stderr_nursery.start_soon(log_lines, process.stderr, address)
        link = Link(connection, router, vocabulary, peer=None)

        async def report_ready() -> None:
            with trio.move_on_after(_READY_SECONDS):
                await link.ready.wait()
            if not link.ready.is_set():
                raise ProcessEnded(f"its process was not ready within {_READY_SECONDS} s")
            task_status.started(process.pid)

        with router.registered(address, link):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(report_ready)
                await link.run()
                nursery.cancel_scope.cancel()
        # The process is exiting. A signal now would cost its traceback and its true exit status.
        with trio.move_on_after(_EXIT_SECONDS):
            await process.wait()
        stderr_nursery.cancel_scope.relative_deadline = 1  # the process's own children may hold the pipe open
    raise ProcessEnded(link.crash_reason or f"its process {describe_exit(process.returncode)}")


async def host_isolated(start: Callable[..., Awaitable[None]], router: Router, vocabulary: Vocabulary) -> None:
    """Run one actor in this process until it ends, or its parent goes away."""
    async with open_connection(_take_standard_input(), FrameReader()) as connection, trio.open_nursery() as nursery:
        router.uplink = link = Link(connection, router, vocabulary, peer=None)

        async def run_actor() -> None:
            try:
                async with trio.open_nursery() as actor:
                    await actor.start(start)
                    link.announce_ready()
            except Exception as error:
                link.announce_crash(describe_error(error))
                raise
            nursery.cancel_scope.cancel()

        nursery.start_soon(run_actor)
        await link.run()
        nursery.cancel_scope.cancel()


def _take_standard_input() -> socket.socket:
    """Moves the link off standard input. A child that inherited the link would have the daemon's authority, and
    would keep the link open after this process died."""
    link = socket.socket(fileno=os.dup(0))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return link
