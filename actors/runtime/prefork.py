"""Processes that are forked before trio starts, so that an isolated actor's first start needs no imports.

A fork is safe only before there are threads, so an actor that is restarted gets a fresh interpreter.
"""

import os
import signal
import socket
import traceback
from collections.abc import Callable, Mapping

import trio

_POLL_SECONDS = 0.005


class PreforkedProcess:
    """The part of `trio.Process` that an isolated actor needs. The process does nothing until `wake` is called."""

    stdin = stdout = None

    def __init__(self, pid: int, link: socket.socket, stderr_pipe: int) -> None:
        self.pid, self.link, self._stderr_pipe = pid, link, stderr_pipe
        self.stderr: trio.abc.ReceiveStream | None = None
        self.returncode: int | None = None

    def wake(self) -> None:
        self.stderr = trio.lowlevel.FdStream(self._stderr_pipe)
        self.link.send(b"\0")

    def terminate(self) -> None:
        if self.returncode is None:
            os.kill(self.pid, signal.SIGTERM)

    async def wait(self) -> int:
        """Polling is enough, since this is called only when the process is exiting."""
        while self.returncode is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)  # noqa: ASYNC222 (it does not block)
            if pid:
                self.returncode = os.waitstatus_to_exitcode(status)
            else:
                await trio.sleep(_POLL_SECONDS)
        return self.returncode

    def close_descriptors(self) -> None:
        self.link.close()
        os.close(self._stderr_pipe)


def prefork(mains: Mapping[str, Callable[[], object]]) -> dict[str, PreforkedProcess]:
    """Forks a process for each name, with its link on standard input. One that is never woken ends with its parent."""
    processes: dict[str, PreforkedProcess] = {}
    for name, main in mains.items():
        (ours, theirs), (reading, writing) = socket.socketpair(), os.pipe()
        processes[name] = PreforkedProcess(pid := os.fork(), ours, reading)
        if not pid:
            os.setsid()
            for source, target in ((theirs.fileno(), 0), (writing, 1), (writing, 2)):
                os.dup2(source, target)
        theirs.close()
        os.close(writing)
        if not pid:
            for process in processes.values():
                process.close_descriptors()
            os._exit(_run_when_woken(main))
    return processes


def _run_when_woken(main: Callable[[], object]) -> int:
    try:
        if os.read(0, 1):
            main()
    except BaseException:
        traceback.print_exc()
        return 1
    return 0
