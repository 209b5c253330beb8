"""Carries a harness's preferences back from its throwaway copies, so that it remembers them as it would bare.

Where no copy can be mounted, the harness writes the file itself, and what would loosen a later session is taken back.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from barry.harnesses.adapter import Copy, SandboxNeeds
from barry.sandbox.layout import Layout
from barry.sandbox.watcher.answers import RECEIPTS
from barry.system.settings_changes import MISSING, Key, changed_settings, is_among, parse_settings, value_at
from barry.system.user_files import save
from barry.wording import first_few

_KEYS_NAMED = 5


def make_missing(sandbox_needs: SandboxNeeds) -> None:
    """A mount needs a path that exists: a file to copy, and the folder of a file that is appended to."""
    for path in (Path(path) for path, keys in sandbox_needs.answers.items() if not keys):
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
    for copy in sandbox_needs.copied if sandbox_needs.answers else ():
        with suppress(OSError), open(os.open(copy.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write("{}\n")


class Preferences:
    def __init__(self, sandbox_needs: SandboxNeeds, layout: Layout, folder: Path, *, in_place: bool) -> None:
        """Reads the copies, so it must be made before the session starts anything."""
        self._needs, self._folder, self._in_place = sandbox_needs, folder, in_place
        substitutes = {mount.path: mount.substitute for mount in layout.mounts}
        self._copies = {
            copy: (Path(substitute), Path(substitute).read_bytes())
            for copy in sandbox_needs.copied
            if copy.preferences and (substitute := substitutes.get(os.path.realpath(copy.path)))
        }

    def carry_back(self, environment: Mapping[str, str], *, interface_started: bool) -> None:
        """Each change is made to the file as it is now, since another session may have changed it too."""
        for copy, (substitute, at_launch) in self._copies.items() if not self._in_place else ():
            with suppress(OSError, ValueError):
                editions = (parse_settings(copy.path, it) for it in (at_launch, substitute.read_bytes()))
                if changes := list(_kept_changes(copy, *editions, interface_started=interface_started)):
                    settings = parse_settings(copy.path, Path(copy.path).read_bytes())
                    for key, value in changes:
                        _set(settings, key, value)
                    save(Path(copy.path), json.dumps(settings, indent=2).encode(), keep_inode=True)
        if (self._folder / RECEIPTS).exists():
            self._ignore_new_files(environment)

    def take_back(self, set_aside: Path, *, interface_started: bool) -> Iterator[str]:
        """Yields a notice for each file. The user may have made a change, so the file as it was found is kept."""
        for copy, (_, at_launch) in self._copies.items() if self._in_place else ():
            with suppress(OSError, ValueError):
                path = Path(copy.path)
                found = path.read_bytes()
                before, settings = parse_settings(copy.path, at_launch), parse_settings(copy.path, found)
                kept = dict(_kept_changes(copy, before, settings, interface_started=interface_started))
                undoing = [
                    (key, value)
                    for key, value in changed_settings(settings, before)
                    if key not in kept and is_among(key, copy.loosening) and value_at(settings, key)
                ]
                if undoing:
                    for key, value in undoing:
                        _remove_or_set(settings, key, value)
                    save(path, json.dumps(settings, indent=2).encode(), keep_inode=True)
                    set_aside.mkdir(mode=0o700, parents=True, exist_ok=True)
                    (set_aside / path.name).write_bytes(found)
                    keys = first_few([".".join(key) for key, _ in undoing], _KEYS_NAMED)
                    yield (
                        f"warning: {keys} changed in {path} during this session, and Barry has taken that back. "
                        f"If the change was yours, it is in {set_aside / path.name}."
                    )

    def _ignore_new_files(self, environment: Mapping[str, str]) -> None:
        path = Path(environment.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
        with suppress(OSError):
            saved = (self._folder / RECEIPTS).read_bytes()
            lines = path.read_bytes().splitlines() if path.exists() else []
            wanted = (line for line in map(os.fsencode, self._needs.ignored) if line.removeprefix(b"**") in saved)
            if missing := [line for line in wanted if line not in lines]:
                path.parent.mkdir(parents=True, exist_ok=True)
                save(path, b"\n".join([*lines, *missing, b""]))


def _kept_changes(copy: Copy, before: Any, after: Any, *, interface_started: bool) -> Iterator[tuple[Key, Any]]:
    for key, value in changed_settings(before, after):
        if is_among(key, copy.preferences) or (interface_started and key in copy.given_at_start):
            yield key, value


def _remove_or_set(settings: dict[str, Any], key: Key, value: Any) -> None:
    """Also removes the tables that a removal leaves empty, such as a server's."""
    _set(settings, key, value)
    while (key := key[:-1]) and value_at(settings, key) == {}:
        _set(settings, key, MISSING)


def _set(settings: dict[str, Any], key: Key, value: Any) -> None:
    for name in key[:-1]:
        if not isinstance(settings := settings.setdefault(name, {}), dict):
            return
    if value is MISSING:
        settings.pop(key[-1], None)
    else:
        settings[key[-1]] = value
