"""Ends what a session has left running. Harnesses start commands in process groups of their own."""

import os
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

_KILL_SECONDS = 5


def kill_marked(variable: str, value: str, bystanders: Collection[int] = ()) -> bool:
    """Kills each process that started with `variable=value` in its environment. Returns whether all are gone.

    A process that cleared its environment is found only while its parent lives. A sandbox has no such gap.
    """
    deadline = time.monotonic() + _KILL_SECONDS
    while processes := _marked(variable, value, {*psutil.pids()}.difference(bystanders)):
        if time.monotonic() > deadline:
            return False
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)
    return True


def _marked(variable: str, value: str, pids: set[int]) -> list[psutil.Process]:
    marked = []
    for pid in pids:
        with suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)).environ().get(variable) == value:
                marked += [process, *process.children(recursive=True)]
    return [process for process in marked if process.pid != os.getpid()]
