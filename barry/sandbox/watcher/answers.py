"""Saves the user's answers to a harness, such as "don't ask again", in settings that the sandbox keeps read-only.

The watcher holds the rename with which a harness saves a file, or the call with which it opens one to append. If the
caller is the harness's own process, and only known answers differ, the real file is written from outside its mount.
A program that the agent starts meets the mount, as before.
"""

import hashlib
import os
from contextlib import suppress

from barry.sandbox.git.mounts import Mounts
from barry.sandbox.watcher import renames
from barry.sandbox.watcher.housekeeping import Housekeeping
from barry.sandbox.watcher.kernel import HeldCall, Listener, Processes
from barry.system.settings_changes import changed_settings, is_among, parse_settings

OPEN_CALLS = ("open", "openat")
RECEIPTS = "saved-answers"
"""A file in the session's folder, which tells the keeper not to set a new file of answers aside."""


def receipt_for(path: str, content: bytes) -> bytes:
    return b"%b %b\n" % (hashlib.sha256(content).hexdigest().encode(), os.fsencode(os.path.realpath(path)))


class AnswersWatcher:
    def __init__(
        self, files: dict[str, str], listener: Listener, processes: Processes, mounts: Mounts, roles: Housekeeping
    ) -> None:
        self._files, self._listener, self._processes = files, listener, processes
        self._mounts, self._roles = mounts, roles
        self._names = tuple(os.fsencode(os.path.basename(path)) for path in files)
        self._made: dict[str, bytes] = {}
        """The content of each file that was missing at launch, as the harness last saved it."""

    def on_call(self, call: HeldCall) -> bool:
        """Whether the call has been answered. If not, it meets the mounts."""
        with suppress(OSError, ValueError):
            if call.name in OPEN_CALLS:
                return self._open_to_append(call)
            return (
                call.name in renames.CALLS and renames.target_as_given(call).endswith(self._names) and self._save(call)
            )
        return False

    def _save(self, call: HeldCall) -> bool:
        source, target = renames.source_and_target(call, self._processes) or ("", "")
        if not (self._files.get(target) and self._roles.is_the_harness(call.pid)):
            return False
        before = renames.read_plain_file(target) if os.path.lexists(target) else b""
        is_mounted = os.path.lexists(target) and bool(os.statvfs(target).f_flag & os.ST_RDONLY)
        # Otherwise a script has written the file, and the harness would vouch for that by saving on top of it.
        if not is_mounted and before != self._made.get(target, b""):
            return False
        after = renames.read_plain_file(source)
        changes = changed_settings(parse_settings(target, before), parse_settings(target, after))
        if not all(is_among(key, self._files[target]) for key, _ in changes):
            return False
        if not is_mounted:
            self._made[target] = after
            with open(RECEIPTS, "ab") as receipts:
                receipts.write(receipt_for(target, after))
            return False
        if self._listener.is_waiting(call.id):
            self._mounts.overwrite(target, after)
            os.unlink(source)
        self._listener.refuse(call.id, 0)
        return True

    def _open_to_append(self, call: HeldCall) -> bool:
        folder, address = call.arguments[:2] if call.name == "openat" else (renames.CURRENT_FOLDER, call.arguments[0])
        path = renames.path_at(call.pid, folder, address, self._processes)
        if self._files.get(path) != "" or not self._roles.is_the_harness(call.pid):
            return False
        if not os.statvfs(os.path.dirname(path)).f_flag & os.ST_RDONLY:
            return False  # a script may have put a link in the folder's place
        file = self._mounts.open_outside(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW)
        try:
            self._listener.answer_with_descriptor(call.id, file)
        finally:
            os.close(file)
        return True
