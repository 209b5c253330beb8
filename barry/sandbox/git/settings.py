"""Saves changes to inert git settings in a configuration that the sandbox keeps read-only.

Git writes the whole new file beside the old one, and renames it over that, which fails on a mount point. The watcher
holds the rename. If only inert settings differ, it writes the new content into the real file from outside the mount,
and the rename seems to have succeeded. So the file is never writable inside.

A configuration that holds a login is covered by a copy with stand-ins, and the real file keeps its real login.
"""

import errno
import os
import threading
import time
from contextlib import suppress
from functools import partial

from barry.policy.git_settings import CONFIG_NAMES, is_config_file, parse_config, protected_changes
from barry.sandbox.git.mounts import Mounts
from barry.sandbox.git.real_logins import with_real_logins
from barry.sandbox.watcher.gate_connection import record_refusal
from barry.sandbox.watcher.kernel import HeldCall, Listener, Processes
from barry.sandbox.watcher.late_masks import LateMasks
from barry.sandbox.watcher.renames import read_plain_file, source_and_target, target_as_given
from barry.wording import first_few, printable

_NAMES = tuple(map(os.fsencode, CONFIG_NAMES))
_SETTINGS_NAMED = 3
_SECONDS_BETWEEN_CHECKS = 0.02


class SettingsWatcher:
    def __init__(
        self, listener: Listener, processes: Processes, mounts: Mounts, masks: LateMasks | None, token: str
    ) -> None:
        self._listener, self._processes, self._mounts, self._masks = listener, processes, mounts, masks
        self._plan, self._token = mounts.plan.settings, token
        self._lock = threading.Lock()
        self._next_check = 0.0

    def keep_protected(self) -> None:
        """A mount goes when its file is replaced from outside, as by the user's own `git config`."""
        if (now := time.monotonic()) >= self._next_check:
            self._next_check = now + _SECONDS_BETWEEN_CHECKS
            for path in self._plan.files:
                self._mounts.protect_again(path)

    def on_call(self, call: HeldCall) -> None:
        """A rename that is let through meets the mounts, so that is the safe answer when in doubt."""
        with suppress(OSError):
            if target_as_given(call).endswith(_NAMES):
                # In a thread, since a message may have to wait for its reader.
                threading.Thread(target=self._answer, args=(call,), daemon=True).start()
                return
        self._listener.let_through(call.id)

    def _answer(self, call: HeldCall) -> None:
        error: int | None = errno.EIO
        try:
            error = self._rename(call)
        except OSError as failure:
            error = failure.errno or errno.EIO
        finally:
            if error is None:
                self._listener.let_through(call.id)
            else:
                self._listener.refuse(call.id, error)

    def _rename(self, call: HeldCall) -> int | None:
        """The call's result, or None to leave the call to the kernel."""
        if not (paths := source_and_target(call, self._processes)) or not (bound := self._bound_on(paths[1])):
            return None
        source, target = paths
        with self._lock:
            is_mounted = target in self._plan.files
            if is_mounted and call.name == "renameat2" and call.arguments[4] % 2**32:  # as `mv` first tries
                return None
            try:
                content = self._vetted_content(source, target)
                if is_under_a_copy := is_mounted and not self._mounts.is_uncovered(target):
                    real = self._mounts.read_outside(target) or b""
                    content = with_real_logins(content, read_plain_file(target), real)
            except ValueError as objection:
                reason = printable(str(objection))
            else:
                if not is_mounted:  # it has appeared since the launch
                    return None
                if not self._listener.is_waiting(call.id):  # a signal has restarted the call
                    return errno.EINTR
                if is_under_a_copy and not self._masks:  # the copy couldn't be renewed
                    return errno.EBUSY
                self._mounts.protect_again(target)
                self._mounts.overwrite(target, content, is_under_a_copy=is_under_a_copy)
                if is_under_a_copy and self._masks:  # now, since git may read the file again at once
                    self._masks.cover(target)
                os.unlink(source)
                return 0
        denial = f"Denied by bound `{bound}`: {printable(target)} was left as it is, since {reason}."
        record_refusal(self._token, self._processes.command_line(call.pid), [target], denial)
        self._processes.write_error(call.pid, f"{denial}\nAsk the user to make this change outside the session.")
        return errno.EPERM

    def _bound_on(self, path: str) -> str | None:
        """The bound that protects this file's settings, unless another rule has made it read-only altogether."""
        if path in self._plan.files:
            return self._plan.files[path]
        if self._mounts.blocked_path(path, lifting=False) or _is_named_after_a_branch(path):
            return None
        return next((bound for folder, bound in self._plan.folders.items() if is_config_file(path, folder)), None)

    def _vetted_content(self, source: str, target: str) -> bytes:
        """Raises `ValueError` with the objection."""
        if os.path.dirname(source) != os.path.dirname(target) or source == target:
            raise ValueError("only `git config` and other git commands may change it")
        content = read_plain_file(source)
        try:
            before = parse_config(read_plain_file(target)) if os.path.lexists(target) else []
            after = parse_config(content)
        except ValueError as error:
            raise ValueError(f"its settings can't be compared ({error})") from None
        folder = os.path.dirname(target)
        is_own_work_tree = partial(_leads_back, folder) if _is_a_submodules(folder) else None
        if names := protected_changes(before, after, is_own_work_tree):
            named = first_few([f"`{name}`" for name in names], _SETTINGS_NAMED)
            raise ValueError(f"a change to {named} might make git run a program or use other files")
        return content


def _git_folders_above(path: str, child: str) -> list[str]:
    """The git folders in whose subfolder `child` the path lies."""
    parts = path.split("/")
    folders = ("/".join(parts[:position]) for position, part in enumerate(parts[:-1]) if part == child)
    return [folder for folder in folders if os.path.isfile(f"{folder}/HEAD")]


def _is_named_after_a_branch(path: str) -> bool:
    """A branch may be called `config`."""
    return any(_git_folders_above(path, child) for child in ("refs", "logs"))


def _is_a_submodules(git_folder: str) -> bool:
    return bool(_git_folders_above(git_folder, "modules"))


def _leads_back(git_folder: str, work_tree: str) -> bool:
    """Git gives a submodule's work tree its `.git` file before it sets `core.worktree`."""
    folder = os.path.join(git_folder, work_tree)
    with suppress(OSError, ValueError):
        named = os.fsdecode(read_plain_file(f"{folder}/.git")).removeprefix("gitdir: ").rstrip("\n")
        return os.path.samefile(os.path.join(folder, named), git_folder)
    return False
