"""Processes that are forked before trio starts, to save an isolated actor's first start its imports.

Only then is a fork safe, as there are no threads yet. A restart gets a fresh interpreter.
"""

import os
import signal
import socket
import traceback
from collections.abc import Callable, Mapping

import trio

_POLL_SECONDS = 0.005


class PreforkedProcess:
    """As much of `trio.Process` as an isolated actor needs. It does nothing until it is woken."""

    stdin = stdout = None

    def __init__(self, pid: int, link: socket.socket, errors: int) -> None:
        self.pid, self.link, self._errors = pid, link, errors
        self.stderr: trio.abc.ReceiveStream | None = None
        self.returncode: int | None = None

    def wake(self) -> None:
        self.stderr = trio.lowlevel.FdStream(self._errors)
        self.link.send(b"\0")

    def terminate(self) -> None:
        if self.returncode is None:
            os.kill(self.pid, signal.SIGTERM)

    async def wait(self) -> int:
        """It polls, since it is called only once the process is on its way out."""
        while self.returncode is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)  # noqa: ASYNC222 (it does not block)
            if pid:
                self.returncode = os.waitstatus_to_exitcode(status)
            else:
                await trio.sleep(_POLL_SECONDS)
        return self.returncode

    def disown(self) -> None:
        self.link.close()
        os.close(self._errors)


def prefork(works: Mapping[str, Callable[[], object]]) -> dict[str, PreforkedProcess]:
    """Each finds its link on standard input, as a spawned one would. One that is never woken ends with its parent."""
    spares: dict[str, PreforkedProcess] = {}
    for name, work in works.items():
        (ours, theirs), (reading, writing) = socket.socketpair(), os.pipe()
        spares[name] = PreforkedProcess(pid := os.fork(), ours, reading)
        if not pid:
            os.setsid()
            for source, target in ((theirs.fileno(), 0), (writing, 1), (writing, 2)):
                os.dup2(source, target)
        theirs.close()
        os.close(writing)
        if not pid:
            for spare in spares.values():
                spare.disown()
            os._exit(_status_of(work))
    return spares


def _status_of(work: Callable[[], object]) -> int:
    try:
        if os.read(0, 1):
            work()
    except BaseException:
        traceback.print_exc()
        return 1
    return 0
