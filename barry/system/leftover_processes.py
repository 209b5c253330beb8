"""Finds a session's processes, and ends them. Harnesses start commands in process groups of their own."""

import os
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

_KILL_SECONDS = 5
_LOOPBACK = {"127.0.0.1": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::1": "::1", "::": "::1"}


def kill_marked(variable: str, value: str, bystanders: Collection[int] = ()) -> bool:
    """Kills what `find_marked` finds. Returns whether all are gone."""
    deadline = time.monotonic() + _KILL_SECONDS
    while processes := find_marked(variable, value, bystanders):
        if time.monotonic() > deadline:
            return False
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)
    return True


def find_marked(variable: str, value: str, bystanders: Collection[int] = ()) -> list[psutil.Process]:
    """The processes that started with `variable=value` in their environment, and their descendants.

    A process may clear its environment, and macOS hides that of its own programs, such as `sleep`. Such an orphan is
    found only if a marked process leads its process group or its session. A Linux sandbox has no such gap.
    """
    pids, marked = {*psutil.pids()}.difference(bystanders), dict[int, psutil.Process]()
    for pid in pids:
        with suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)).environ().get(variable) == value:
                marked |= {it.pid: it for it in (process, *process.children(recursive=True))}
    leaders = marked.keys() - {os.getpid(), os.getpgrp(), os.getsid(0)}
    for pid in pids - marked.keys() if leaders else ():
        with suppress(psutil.Error, OSError):
            if not leaders.isdisjoint((os.getpgid(pid), os.getsid(pid))):
                marked[pid] = psutil.Process(pid)
    return [process for process in marked.values() if process.pid != os.getpid()]


def marked_listener(variable: str, value: str, port: int) -> str | None:
    """The loopback address at which a marked process listens on `port`, if one does."""
    for process in find_marked(variable, value):
        with suppress(psutil.Error, OSError):
            for it in process.net_connections("tcp"):
                if it.status == psutil.CONN_LISTEN and it.laddr and it.laddr.port == port:
                    return _LOOPBACK.get(it.laddr.ip)
    return None
