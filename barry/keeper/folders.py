"""Removes the folders that killed keepers leave behind. While its folder exists, a session can't be resumed."""

import fcntl
import os
import shutil
import socket
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress

from barry.home import Home, socket_address


@contextmanager
def claiming(home: Home) -> Iterator[None]:
    """Holds off `sweep` from when a keeper makes its folder until it listens, while the keeper would look dead."""
    with _locked(home, fcntl.LOCK_SH):
        yield


def sweep(home: Home, followed: Container[str]) -> None:
    """Skips the sessions in `followed`. While any keeper is starting, the work is left to the next sweep."""
    with suppress(OSError), _locked(home, fcntl.LOCK_EX | fcntl.LOCK_NB):
        for id in os.listdir(home.sessions):
            if id not in followed and not _has_live_keeper(home, id):
                remove(home, id)


def remove(home: Home, id: str) -> None:
    home.keeper_socket(id).unlink(missing_ok=True)
    shutil.rmtree(home.sessions / id, ignore_errors=True)


def _has_live_keeper(home: Home, id: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe, socket_address(home.keeper_socket(id)) as address:
        probe.setblocking(False)
        try:
            probe.connect(address)
        except (FileNotFoundError, ConnectionRefusedError):
            return False
    return True


@contextmanager
def _locked(home: Home, mode: int) -> Iterator[None]:
    descriptor = os.open(home.sessions, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)
