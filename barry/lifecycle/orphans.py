"""Finds daemons in the process table. That is the only way to find a daemon whose home was deleted or moved."""

import itertools
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from barry.home import Home
from barry.lifecycle import DAEMON_MODULE, DAEMON_MODULE_IN_0_1


def find_daemons(home: Home) -> list[psutil.Process]:
    """Every daemon that was started for this home's path and still serves. The lock's holder is among them."""
    daemons = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if _is_daemon(process) and _was_started_for(process, home) and _serves_a_bus(process, home):
                daemons.append(process)
    return daemons


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _is_daemon(process: psutil.Process) -> bool:
    modules = {word for option, word in itertools.pairwise(process.cmdline()) if option == "-m"}
    return bool(modules & {DAEMON_MODULE, DAEMON_MODULE_IN_0_1}) and process.uids().real == os.getuid()


def _was_started_for(process: psutil.Process, home: Home) -> bool:
    variables = process.environ()
    root = Path(os.path.realpath(variables.get("BARRY_HOME") or f"{variables.get('HOME')}/.barry"))
    if root != home.root.resolve():
        return False
    # In a container, the same path names another home.
    folder = next(path for path in (root, *root.parents) if path.exists())
    return sys.platform != "linux" or folder.samefile(f"/proc/{process.pid}/root{folder}")


def _serves_a_bus(process: psutil.Process, home: Home) -> bool:
    """A daemon's forked children have its command line too, as does a daemon that is still starting."""
    return any(str(sock.laddr).endswith(f"/{home.bus.name}") for sock in process.net_connections("unix"))
