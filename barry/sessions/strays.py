"""Ends what a session has left running. Harnesses start commands in process groups of their own."""

import os
import time
from contextlib import suppress

import psutil

_PATIENCE_SECONDS = 5


def kill_marked(variable: str, value: str) -> bool:
    """Kills each process that started with this in its environment, and says whether they are all gone.

    One that cleared its environment is found only while its parent lives. A sandbox has no such gap.
    """
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while strays := _marked(variable, value):
        if time.monotonic() > give_up:
            return False
        for process in strays:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)
    return True


def _marked(variable: str, value: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(variable) == value:
                found += [process, *process.children(recursive=True)]
    return [process for process in found if process.pid != os.getpid()]
