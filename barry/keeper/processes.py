"""Runs a session's program as the keeper's child, in the terminal or without one."""

import os
import signal
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import trio

from barry.harnesses.adapter import LaunchPlan
from barry.ipc import commands
from barry.ipc.commands import Child
from barry.protocol.framing import LineReader
from barry.protocol.messages import Refusal
from barry.sandbox.control import without_enter_command

TERMINAL_CLOSED = "its terminal was closed"
_GRACE_SECONDS = 5
_DRAIN_SECONDS = 3  # a process that the child started may hold its output open
_QUIET_SECONDS = 0.2
_LONGEST_EVENT = 1 << 30
_KEPT_ERROR_BYTES = 64 << 10


class Exit(NamedTuple):
    status: int
    """As a shell would report it."""
    stopped_by: str | None = None
    """Set if the program was told to end, in which case a status of 0 doesn't mean that its work was done."""


class _StopNoter:
    """Made before a child starts."""

    def __init__(self) -> None:
        self._terminals = [descriptor for descriptor in range(3) if os.isatty(descriptor)]
        self._signal: int | None = None

    def note(self, number: int) -> None:
        self._signal = self._signal or number

    def exit_with(self, status: int) -> Exit:
        status = status if status >= 0 else 128 - status
        if self._signal == signal.SIGHUP or not all(map(os.isatty, self._terminals)):
            return Exit(status, TERMINAL_CLOSED)
        return Exit(status, f"it was sent {signal.Signals(self._signal).name}" if self._signal else None)


@asynccontextmanager
async def open_child(
    command: Sequence[str],
    *,
    shares_terminal: bool,
    takes_sigterm: bool = True,
    on_stop: Callable[[int], None] = lambda _: None,
    **options: Any,
) -> AsyncIterator[Child]:
    """A child that gets the keeper's signals, and doesn't outlive this block."""
    if shares_terminal:
        # A closed terminal can end the child before its SIGHUP gets here, and the session has yet to be saved.
        signal.signal(signal.SIGHUP, lambda *_: None)
    with trio.open_signal_receiver(
        signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, *[signal.SIGTERM] * takes_sigterm
    ) as signals:
        try:
            process = await _start(command, start_new_session=not shares_terminal, **options)
        except OSError as error:
            raise Refusal(f"can't run {command[0]}: {error.strerror}.") from None

        async def pass_signals_on() -> None:
            async for number in signals:
                # The terminal sends Ctrl-C to the harness itself, for which it means "stop this turn".
                if not shares_terminal or number in (signal.SIGTERM, signal.SIGHUP):
                    on_stop(number)
                    await _stop(process)

        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(pass_signals_on)
                yield process
                nursery.cancel_scope.cancel()
        finally:
            await _stop(process)
            if not shares_terminal:
                kill_group(process)


async def _start(command: Sequence[str], **options: Any) -> Child:
    """A keeper asks the sandbox init itself, which saves starting `enter.py`."""
    control_socket, inner = without_enter_command(command)
    if control_socket:
        return commands.RemoteProcess(commands.dial_init(control_socket), inner, **options)
    return await commands.start_as_the_user(command, **options)


def kill_group(process: Child) -> None:
    """For a child with a session of its own that has ended. Another parent has done this already."""
    if isinstance(process, trio.Process):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


async def _stop(process: Child) -> None:
    """With SIGTERM first, so that a harness can save its conversation and restore the terminal."""
    with trio.CancelScope(shield=True):
        process.terminate()
        with trio.move_on_after(_GRACE_SECONDS):
            await process.wait()
        process.kill()
        await process.wait()


async def send_and_close(stdin: trio.abc.SendStream, text: str) -> None:
    with suppress(trio.BrokenResourceError):
        async with stdin:
            await stdin.send_all(text.encode(errors="surrogateescape"))


async def run_attached(command: Sequence[str], environment: Mapping[str, str], cwd: str, *, terminal: bool) -> Exit:
    """On the keeper's own standard streams."""
    stop = _StopNoter()
    async with open_child(command, shares_terminal=terminal, on_stop=stop.note, env=environment, cwd=cwd) as process:
        status = await process.wait()
    return stop.exit_with(status)


async def run_copying_errors(
    command: Sequence[str], environment: Mapping[str, str], cwd: str, *, terminal: bool
) -> tuple[Exit, bytes]:
    """As `run_attached`, but standard error comes through this process, which returns the end of it too."""
    is_merged, kept, stop = os.path.sameopenfile(1, 2), b"", _StopNoter()
    streams: dict[str, Any] = {"stderr": subprocess.PIPE}
    if is_merged:  # so that the two keep their order
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

    def write_all(data: bytes | bytearray) -> None:
        with open(2, "wb", closefd=False) as stderr:
            stderr.write(data)

    async def copy(errors: trio.abc.ReceiveStream) -> None:
        nonlocal kept
        with suppress(OSError):  # the reader has gone, which the command learns as this pipe closes
            async with errors:
                while True:
                    # A process that the command has left behind may hold the pipe open.
                    with trio.move_on_after(_QUIET_SECONDS) as quiet:
                        chunk = await errors.receive_some()
                    if not quiet.cancelled_caught and chunk:
                        kept = (kept + chunk)[-_KEPT_ERROR_BYTES:]
                        await trio.to_thread.run_sync(write_all, chunk)
                    elif not quiet.cancelled_caught or process.returncode is not None:
                        return

    async with (
        open_child(
            command, shares_terminal=terminal, on_stop=stop.note, env=environment, cwd=cwd, **streams
        ) as process,
        trio.open_nursery() as nursery,
    ):
        errors = process.stdout or process.stderr
        assert errors
        nursery.start_soon(copy, errors)
        status = await process.wait()
        nursery.cancel_scope.relative_deadline = _DRAIN_SECONDS
    return stop.exit_with(status), kept


async def run_piped(
    plan: LaunchPlan,
    cwd: str,
    take_line: Callable[[bytes], Awaitable[None]],
    *,
    takes_sigterm: bool,
    before_input: Callable[[], Awaitable[None]],
) -> tuple[Exit, str]:
    """Runs a harness with no interface. Returns its exit and the end of its standard error.

    If `take_line` raises, the harness is killed. Without `takes_sigterm` the caller handles that signal, as a hosted
    session must, since there it ends the session and not only this turn.
    """
    options: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    options |= {"env": plan.environment, "cwd": cwd}
    error_output, stop = b"", _StopNoter()

    async def read_lines(stdout: trio.abc.ReceiveStream) -> None:
        lines = LineReader(_LONGEST_EVENT)
        async with stdout:
            async for chunk in stdout:
                lines.feed(chunk)
                while (line := lines.take()) is not None:
                    try:
                        await take_line(line)
                    except Refusal:
                        process.kill()
                        raise

    async def send_input(stdin: trio.abc.SendStream) -> None:
        await before_input()
        await send_and_close(stdin, plan.stdin or "")

    async def keep_the_end(stderr: trio.abc.ReceiveStream) -> None:
        nonlocal error_output
        async with stderr:
            async for chunk in stderr:
                error_output = (error_output + chunk)[-_KEPT_ERROR_BYTES:]

    async with open_child(
        plan.command, shares_terminal=False, takes_sigterm=takes_sigterm, on_stop=stop.note, **options
    ) as process:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        async with trio.open_nursery() as nursery:
            nursery.start_soon(send_input, process.stdin)
            nursery.start_soon(read_lines, process.stdout)
            nursery.start_soon(keep_the_end, process.stderr)
            status = await process.wait()
            nursery.cancel_scope.relative_deadline = _DRAIN_SECONDS
    return stop.exit_with(status), error_output.decode(errors="replace").strip()
