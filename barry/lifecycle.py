"""Starts and stops a home's daemon, from outside it.

The daemon holds a lock on `daemon.lock` for as long as it lives, and that alone makes it the only one. Commands
that would start it queue on `start.lock`, so that they don't all pay for a process that loses.
"""

import fcntl
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import IO

import trio

from barry.client import Client, NotRunning
from barry.home import SESSION_TOKEN, Home
from protocol.messages import Refusal

PYTHON = (sys.executable, "-E", "-P")
"""Runs Barry's own modules, whatever the variables and the working directory hold."""

_KEPT_VARIABLES = (
    *("HOME", "PATH", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"),
    *("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "PYTHON_KEYRING_BACKEND"),  # the way to the keychain
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),  # for bags behind a proxy
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
)
_START_SECONDS = 60
_STOP_SECONDS = 20


def basics_of(environment: Mapping[str, str]) -> dict[str, str]:
    """What the daemon, and so all that it starts, inherits from the user."""
    return {name: environment[name] for name in _KEPT_VARIABLES if name in environment}


def try_lock(file: IO[str], mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def _lock(file: IO[str]) -> None:
    while not try_lock(file):  # noqa: ASYNC110 (another process holds it)
        await trio.sleep(0.02)


def refuse_in_a_session(what: str) -> None:
    if os.environ.get(SESSION_TOKEN):
        raise Refusal(f"a session may not {what}; run this outside the session.")


def daemon_pid(home: Home) -> int | None:
    """Taken from the lock, so it is never that of a process which has died and been replaced."""
    with suppress(FileNotFoundError, ValueError), home.daemon_lock.open() as lock:
        return None if try_lock(lock, fcntl.LOCK_SH) else int(lock.read())
    return None


async def connect_or_start(home: Home, *, isolate: bool = False) -> Client:
    try:
        return await Client.connect(home)
    except NotRunning:
        if os.environ.get(SESSION_TOKEN):  # the daemon would run on a session's say, as its child
            raise
    home.create()
    with trio.move_on_after(_START_SECONDS), home.start_lock.open("w") as turn:
        await _lock(turn)
        while True:
            with suppress(NotRunning):
                return await Client.connect(home)
            if daemon_pid(home):  # on its way up, or down
                await trio.sleep(0.05)
            else:
                await _start(home, isolate)
    raise Refusal(f"the daemon did not start within {_START_SECONDS} s. Its log is {home.daemon_log}.")


async def _start(home: Home, isolate: bool) -> None:
    """The daemon detaches, and closes its standard output once it is up, or after saying why it isn't."""
    with home.daemon_log.open("ab") as log:
        started = await trio.run_process(
            [*PYTHON, "-m", "actors", "--detach", *(["--isolate"] if isolate else [])],
            env=basics_of(os.environ) | {"BARRY_HOME": str(home.root)},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stderr=log,
            capture_stdout=True,
            check=False,
            start_new_session=True,
        )
    said = started.stdout.decode(errors="replace").strip()
    if said != "up":
        raise Refusal(f"the daemon could not start: {said or 'it crashed'}\nIts log is {home.daemon_log}.")


async def stop_daemon(home: Home) -> bool:
    """Says whether there was one. It goes by signal, which a daemon of any version, in any state, obeys."""
    refuse_in_a_session("stop Barry")
    if not (pid := daemon_pid(home)):
        return False
    for how in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.kill(pid, how)
        with trio.move_on_after(_STOP_SECONDS):
            while daemon_pid(home) == pid:  # noqa: ASYNC110 (another process holds it)
                await trio.sleep(0.02)
            return True
    raise Refusal(f"the daemon, process {pid}, will not stop.")


@asynccontextmanager
async def daemon_stopped(home: Home) -> AsyncIterator[None]:
    """Nobody can start it until this block ends."""
    with home.start_lock.open("w") as turn, home.daemon_lock.open("a") as place:
        await _lock(turn)
        while not try_lock(place):
            if not await stop_daemon(home):
                await trio.sleep(0.02)
        place.truncate(0)  # or the last daemon's pid would be taken for a live one's
        yield
