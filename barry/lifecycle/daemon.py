"""Starts and stops a home's daemon, and replaces a daemon whose code has changed.

The daemon holds a lock on `daemon.lock` for as long as it lives, which makes it the only one, unless that file is
deleted: see `stop_orphans`. Commands that would start it queue on `start.lock`, so that only the first of them
spawns a process.
"""

import os
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

import msgspec
import trio

from barry.home import INSTALLATION, PACKAGE, SESSION_TOKEN, Home
from barry.ipc.client import Client, NotRunning
from barry.lifecycle.code import installed_digest
from barry.lifecycle.spawn import daemon_pid, spawn_daemon, try_lock
from barry.protocol.messages import Refusal
from barry.wording import counted


class Build(msgspec.Struct):
    """Which code a daemon runs. An install from git changes the code and not the version number."""

    pid: int
    digest: str
    needs: list[str]
    """The daemon's interpreter and code folder, which it needs in order to start processes."""


def this_build() -> Build:
    return Build(os.getpid(), installed_digest(), [sys.executable, str(PACKAGE)])


def _build_file(home: Home) -> Path:
    return home.daemon_lock.with_suffix(".build")


def record_build(home: Home, build: Build) -> None:
    """Writes in place, so that on a full disk the file can reuse the block that the last daemon wrote."""
    _build_file(home).write_bytes(msgspec.msgpack.encode(build))


def runs_installed_code(home: Home, pid: int | None) -> bool:
    """A daemon that left no record is taken to run other code."""
    try:
        build = msgspec.msgpack.decode(_build_file(home).read_bytes(), type=Build)
    except (FileNotFoundError, ValueError):
        return False
    return build.pid == pid and all(map(os.path.exists, build.needs)) and build.digest == installed_digest()


_START_SECONDS = 60
_STOP_SECONDS = 20
_ROOM_TO_START = 1 << 20  # bytes, for each store's log and the daemon's own


class _RunsOtherCode(Refusal):
    def __init__(self) -> None:
        super().__init__("Barry's code has changed since its daemon started. Run `barry up` outside the session.")


async def _lock(file: IO[str]) -> None:
    while not try_lock(file):  # noqa: ASYNC110 (another process holds it)
        await trio.sleep(0.005)


def refuse_in_a_session(action: str) -> None:
    if os.environ.get(SESSION_TOKEN):
        raise Refusal(f"a session may not {action}; run this outside the session.")


def is_isolated(pid: int | None) -> bool:
    """Reads the daemon's command line, which a daemon of any version has."""
    import psutil  # most commands have no use for it

    with suppress(psutil.Error):
        return pid is not None and "--isolate" in psutil.Process(pid).cmdline()
    return False


def check_room_to_start(home: Home) -> None:
    if shutil.disk_usage(home.root).free < _ROOM_TO_START:
        raise Refusal(f"the disk that holds {home.root} is too full to restart the daemon. Free some space.")


async def connect_or_start(home: Home, *, isolate: bool = False) -> Client:
    """Connects to a daemon that runs the installed code. A daemon that runs other code is replaced."""
    try:
        return await _connect_to_installed_code(home)
    except (NotRunning, _RunsOtherCode):
        if os.environ.get(SESSION_TOKEN):  # a session must not start the daemon, which would be its child
            raise
    home.create()
    has_started = has_replaced = False
    with trio.move_on_after(_START_SECONDS), home.start_lock.open("w") as start_lock:
        await _lock(start_lock)
        while True:
            try:
                client = await _connect_to_installed_code(home)
            except _RunsOtherCode:
                if has_started and has_replaced:
                    raise Refusal(
                        f"a new daemon doesn't run the code in {INSTALLATION}. Install Barry again."
                    ) from None
                check_room_to_start(home)
                isolate, has_replaced = isolate or is_isolated(daemon_pid(home)), True
                await stop_daemon(home)
            except NotRunning:
                if daemon_pid(home):  # it is starting or stopping
                    await trio.sleep(0.05)
                else:
                    await trio.to_thread.run_sync(partial(spawn_daemon, home, isolate=isolate), abandon_on_cancel=True)
                    has_started = True
            else:
                if has_replaced:
                    await _report_replacement(client)
                return client
    raise Refusal(f"the daemon did not start within {_START_SECONDS} s. Its log is {home.daemon_log}.")


async def connect_if_running(home: Home) -> Client:
    """`connect_or_start`, but it raises `NotRunning` where there is no daemon at all."""
    try:
        return await _connect_to_installed_code(home)
    except _RunsOtherCode:
        return await connect_or_start(home)


async def _connect_to_installed_code(home: Home) -> Client:
    with ExitStack() as stack:
        client = stack.enter_context(await Client.connect(home))
        if not runs_installed_code(home, daemon_pid(home)):
            raise _RunsOtherCode
        stack.pop_all()
    return client


async def _report_replacement(client: Client) -> None:
    from barry.protocol.runs import UNFINISHED, ListRuns  # slow to import, and seldom needed
    from barry.protocol.sessions import ListLiveSessions

    print("Barry's code has changed, so its daemon was restarted.", file=sys.stderr, flush=True)
    with suppress(Refusal):  # either service may be disabled
        sessions = len(await client.call(ListLiveSessions()))
        runs = sum(run.status in UNFINISHED for run in (await client.call(ListRuns(outputs=False))).runs)
        if sessions or runs:
            summary = f"Still going, under the policy they began with: {counted(sessions, 'session')}"
            print(f"{summary} and {counted(runs, 'run')}. Any call in progress failed.", file=sys.stderr, flush=True)


async def stop_daemon(home: Home) -> bool:
    """Returns whether a daemon was running. It uses a signal, which stops a daemon of any version, in any state."""
    refuse_in_a_session("stop Barry")
    if not (pid := daemon_pid(home)):
        return await stop_orphans(home)
    await _stop_process(pid, lambda: daemon_pid(home) == pid)
    return True


async def stop_orphans(home: Home) -> bool:
    """Stops daemons that lost their lock, which would fire a new home's schedules. Returns whether there were any."""
    from barry.lifecycle.orphans import find_daemons, is_alive  # most commands have no use for psutil

    orphans = [process for process in find_daemons(home) if process.pid != daemon_pid(home)]
    for process in orphans:
        await _stop_process(process.pid, partial(is_alive, process))
    return bool(orphans)


async def _stop_process(pid: int, is_running: Callable[[], bool]) -> None:
    for stop_signal in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.kill(pid, stop_signal)
        with trio.move_on_after(_STOP_SECONDS):
            while is_running():  # noqa: ASYNC110 (it is not a child of this process)
                await trio.sleep(0.02)
            return
    raise Refusal(f"the daemon, process {pid}, will not stop.")


@asynccontextmanager
async def daemon_stopped(home: Home) -> AsyncIterator[None]:
    """Stops the daemon. Nobody can start it until this block ends."""
    with home.start_lock.open("w") as start_lock, home.daemon_lock.open("a") as daemon_lock:
        await _lock(start_lock)
        while not try_lock(daemon_lock):
            if not await stop_daemon(home):
                await trio.sleep(0.02)
        daemon_lock.truncate(0)  # otherwise the last daemon's pid would be taken for a live one's
        await stop_orphans(home)
        yield
