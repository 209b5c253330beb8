"""Runs a session's program as the keeper's child, in the terminal or without one."""

import os
import signal
import subprocess
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import trio

from barry.harnesses.adapter import LaunchPlan, TurnEnded, Unsafe
from protocol.framing import LineReader
from protocol.messages import Refusal

_GRACE_SECONDS = 5
_LONGEST_EVENT = 1 << 30


@asynccontextmanager
async def _child(command: Sequence[str], *, shares_terminal: bool, **options: Any) -> AsyncIterator[trio.Process]:
    """A child that gets the keeper's signals, and doesn't outlive this block."""
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP) as signals:
        try:
            process = await trio.lowlevel.open_process(command, start_new_session=not shares_terminal, **options)
        except OSError as error:
            raise Refusal(f"can't run {command[0]}: {error.strerror}.") from None

        async def pass_signals_on() -> None:
            async for number in signals:
                # The terminal sends Ctrl-C to the harness itself, for which it means "stop this turn".
                if not shares_terminal or number in (signal.SIGTERM, signal.SIGHUP):
                    process.terminate()
                    with trio.move_on_after(_GRACE_SECONDS):
                        await process.wait()
                    process.kill()

        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(pass_signals_on)
                yield process
                nursery.cancel_scope.cancel()
        finally:
            process.kill()
            if not shares_terminal:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            with trio.CancelScope(shield=True):
                await process.wait()


async def run_attached(command: Sequence[str], environment: Mapping[str, str], cwd: str, *, terminal: bool) -> int:
    """On the keeper's own standard streams. Returns the status that a shell would report."""
    async with _child(command, shares_terminal=terminal, env=environment, cwd=cwd) as process:
        status = await process.wait()
    return status if status >= 0 else 128 - status


async def run_turn(plan: LaunchPlan, cwd: str, read_event: Callable[[bytes], TurnEnded | Unsafe | None]) -> TurnEnded:
    """One prompt, with no interface. It succeeded only if the harness both says so and exits with 0."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    ended: TurnEnded | None = None

    async def send_prompt(stdin: trio.abc.SendStream) -> None:
        with suppress(trio.BrokenResourceError):
            async with stdin:
                await stdin.send_all((plan.stdin or "").encode(errors="surrogateescape"))

    async def read_events(stdout: trio.abc.ReceiveStream) -> None:
        nonlocal ended
        lines = LineReader(_LONGEST_EVENT)
        async with stdout:
            async for chunk in stdout:
                lines.feed(chunk)
                while (line := lines.take()) is not None:
                    event = read_event(line)
                    if isinstance(event, Unsafe):
                        process.kill()
                        raise Refusal(event.reason)
                    ended = event or ended

    async with _child(plan.command, shares_terminal=False, env=plan.environment, cwd=cwd, **pipes) as process:
        assert process.stdin
        assert process.stdout
        async with trio.open_nursery() as nursery:
            nursery.start_soon(send_prompt, process.stdin)
            nursery.start_soon(read_events, process.stdout)
            status = await process.wait()
            nursery.cancel_scope.relative_deadline = 2  # something that it started may hold its output open
    if ended and (status == 0 or not ended.succeeded):
        return ended
    return TurnEnded(False, f"the harness ended with status {status} before it finished its turn")
