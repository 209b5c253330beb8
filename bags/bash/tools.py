"""Barry's shell tool. The guards judge the command before it runs."""

import os
import signal
import subprocess
import tempfile
import threading
from contextlib import suppress
from typing import Annotated

import trio
from msgspec import Meta

from barry import Context, ShellCommand, ToolError, tool
from barry.system.bash import bash_command

KEPT_AT_EACH_END = 50_000
LONGEST_LOG = 10 << 20
CUT_NOTICE = b"[earlier output was cut, at the limit of 10 MiB]\n"
# This process holds the pipe, so however it ends, the command's whole group ends with it and the log is removed.
TETHER = 'exec 3<&0; (trap "" TERM; read -r _ <&3; rm -f "$1"; kill -KILL 0) & shift; exec "$@" </dev/null 3<&-'

in_background: list[trio.Process] = []


class Output:
    """The start and the end of what a command prints, which is where its errors are."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._cut = 0

    async def collect(self, stream: trio.abc.ReceiveStream, finished: trio.Event) -> None:
        async for chunk in stream:
            self._kept += chunk
            excess = max(0, len(self._kept) - 2 * KEPT_AT_EACH_END)
            del self._kept[KEPT_AT_EACH_END : KEPT_AT_EACH_END + excess]
            self._cut += excess
        finished.set()

    def __str__(self) -> str:
        notice = f"\n[{self._cut:,} bytes cut]\n".encode() if self._cut else b""
        return (self._kept[:KEPT_AT_EACH_END] + notice + self._kept[KEPT_AT_EACH_END:]).decode(errors="replace")


@tool(access="write")
async def bash(
    command: ShellCommand,
    context: Context,
    timeout: Annotated[float, Meta(gt=0, le=1500)] = 120,
    background: bool = False,
) -> str:
    """Run a bash command in the workspace, and return what it prints.

    Each call starts a new shell. `timeout` is in seconds. What the command leaves running is stopped with it.
    For a server or a watcher, set `background`: it then runs until the session ends, and prints to a file
    that keeps the latest 10 MiB at most.
    A command may be up to 1 MiB long.
    """
    if "\0" in command:
        raise ToolError("A command can't hold a NUL character. `printf '\\0'` prints one.")
    if background:
        return await _start_in_background(command, context)
    output, finished = Output(), trio.Event()
    process = await trio.lowlevel.open_process(
        bash_command(command),
        cwd=context.workspace,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdout
    async with process.stdout, trio.open_nursery() as tasks:
        tasks.start_soon(output.collect, process.stdout, finished)
        try:
            with trio.move_on_after(timeout) as limit:
                await process.wait()
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        with trio.move_on_after(1):  # a process that left the group may hold the pipe for ever
            await finished.wait()
        tasks.cancel_scope.cancel()
    if limit.cancelled_caught:
        raise ToolError(f"{output}\n[stopped after {timeout:g} s]")
    if process.returncode:
        raise ToolError(f"{output}\n[exit status {process.returncode}]")
    return str(output)


async def _start_in_background(command: str, context: Context) -> str:
    descriptor, path = tempfile.mkstemp(prefix="barry-bash-", suffix=".log")
    output, command_end = os.pipe()
    threading.Thread(target=_keep_log, args=(output, descriptor), daemon=True).start()
    try:
        process = await trio.lowlevel.open_process(
            ["bash", "-c", TETHER, "bash", path, *bash_command(command)],
            cwd=context.workspace,
            stdin=subprocess.PIPE,
            stdout=command_end,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    finally:
        os.close(command_end)
    in_background.append(process)
    return f"Started. Its output goes to {path}, and `kill -- -{process.pid}` stops it."


def _keep_log(output: int, descriptor: int) -> None:
    """A log that reaches its limit loses its older half."""
    with open(output, "rb", buffering=0) as pipe, open(descriptor, "r+b", buffering=0) as log:
        while chunk := pipe.read(1 << 16):
            with suppress(OSError):  # on a full disk the command goes on, unlogged
                if log.tell() + len(chunk) > LONGEST_LOG:
                    log.seek(LONGEST_LOG // 2)
                    chunk = CUT_NOTICE + log.readall() + chunk
                    log.truncate(log.seek(0))
                log.write(chunk)
