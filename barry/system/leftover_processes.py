"""Ends what a session has left running. Harnesses start commands in process groups of their own."""

import os
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

_PATIENCE_SECONDS = 5


def kill_marked(variable: str, value: str, bystanders: Collection[int] = ()) -> bool:
    """Kills each process that started with this in its environment, and says whether they are all gone.

    One that cleared its environment is found only while its parent lives. A sandbox has no such gap.
    """
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while strays := _marked(variable, value, {*psutil.pids()}.difference(bystanders)):
        if time.monotonic() > give_up:
            return False
        for process in strays:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)
    return True


def _marked(variable: str, value: str, pids: set[int]) -> list[psutil.Process]:
    found = []
    for pid in pids:
        with suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)).environ().get(variable) == value:
                found += [process, *process.children(recursive=True)]
    return [process for process in found if process.pid != os.getpid()]
