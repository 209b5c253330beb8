"""A process that forks watchers, for a process that forks keepers. A new interpreter would hold up each launch."""

import os
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from barry.lifecycle import PYTHON

_server: socket.socket | None = None
_processes: list[subprocess.Popen[bytes]] = []


def start_server() -> None:
    """It ends once this process and all of its forks have."""
    global _server
    if hasattr(os, "memfd_create"):  # only Linux has a watcher
        _server, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command, quiet = [*PYTHON, "-m", "barry.sandbox.watcher"], subprocess.DEVNULL
            _processes.append(
                subprocess.Popen(
                    command, env={}, cwd="/", stdin=theirs.fileno(), stdout=quiet, stderr=quiet, start_new_session=True
                )
            )


def fork_watcher(descriptors: Sequence[int], search_path: str) -> bool:
    """False if there is no such server. The watcher ends with its sandbox."""
    with suppress(OSError):
        return _server is not None and socket.send_fds(_server, [os.fsencode(f"={search_path}")], descriptors) > 0
    return False
