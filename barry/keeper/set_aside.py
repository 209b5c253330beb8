"""Moves the protected files that appear during a session into Barry's home, where they can't take effect."""

import os
import shlex
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path

import trio

from barry.home import Home
from barry.ipc.client import Client
from barry.protocol.gate import RecordSetAside
from barry.protocol.messages import Refusal
from barry.sandbox.new_files import NewProtectedFiles
from barry.sandbox.watcher.answers import RECEIPTS, receipt_for
from barry.wording import printable

_AUDIT_SECONDS = 3


class SetAside:
    def __init__(self, home: Home, session: str, show_notice: Callable[[str], None]) -> None:
        self._home, self._session, self._show_notice = home, session, show_notice
        self._new_files: NewProtectedFiles | None = None
        self._one_at_a_time = trio.Lock()
        self._moved: set[tuple[str, int]] = set()
        """Each path with its file's time. A file that has both again has been moved back by the user."""

    @asynccontextmanager
    async def around_session(self) -> AsyncIterator[None]:
        """It must enclose the sandbox, so that the last sweep comes after the last process has ended."""
        try:
            yield
        finally:
            with trio.CancelScope(shield=True):
                await self.sweep()

    def watch(self, new_files: NewProtectedFiles) -> None:
        self._new_files = new_files

    async def sweep(self) -> None:
        async with self._one_at_a_time:
            for path, outcome in await trio.to_thread.run_sync(self._move_new_files):
                with suppress(OSError):  # the terminal is gone
                    self._show_notice(
                        printable(f"warning: the protected file {path} appeared in this session. {outcome}")
                    )
                with suppress(Refusal), trio.move_on_after(_AUDIT_SECONDS), await Client.connect(self._home) as client:
                    await client.call(RecordSetAside(self._session, printable(path), printable(outcome)))

    def _move_new_files(self) -> list[tuple[str, str]]:
        outcomes = []
        receipts = self._home.sessions / self._session / RECEIPTS
        for path in self._new_files.find() if self._new_files else ():
            try:
                if receipts.exists() and receipt_for(path, _plain_content(path)) in receipts.read_bytes():
                    continue  # the harness saved it, for the user
                if (mark := (path, os.lstat(path).st_mtime_ns)) not in self._moved:
                    self._moved.add(mark)
                    back = shlex.join(["mv", self._move(path), path])
                    outcomes.append((path, f"Barry has set it aside. If you want it, read it and then run: {back}"))
            except OSError as error:
                outcomes.append((path, f"Barry could not set it aside ({error.strerror}), so check it or delete it."))
        return outcomes

    def _move(self, path: str) -> str:
        """On a full disk, the file stays in its folder, under a name that no program looks for."""
        folder, name = self._home.set_aside / self._session[:8], os.path.basename(path)
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            places = (str(folder / f"{number}-{name}") for number in count(1))
            return str(shutil.move(path, next(place for place in places if not os.path.lexists(place))))
        except OSError:
            os.rename(path, renamed := f"{path}.set-aside")
            return renamed


def _plain_content(path: str) -> bytes:
    return Path(path).read_bytes() if os.path.isfile(path) and not os.path.islink(path) else b""
