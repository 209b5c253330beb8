"""The settings that git has in a workspace, read once for a launch."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from barry.policy.tracked import run_git
from barry.system.repositories import repository_root


class Setting(NamedTuple):
    key: str
    """Its first and last parts are in lower case."""
    value: str
    is_the_repositorys: bool
    """If so, a session may have written it."""


class GitSettings:
    def __init__(self, workspace: Path, environment: Mapping[str, str]) -> None:
        self._workspace, self._environment = workspace, environment

    def starting_with(self, *prefixes: str) -> list[Setting]:
        return [setting for setting in self._all if setting.key.startswith(prefixes)]

    @property
    def files(self) -> set[str]:
        """The real path of each file that a setting comes from, or that is included for other repositories."""
        top = repository_root(self._workspace) or self._workspace  # git names the repository's own from there
        origins = [top / origin.removeprefix("file:") for origin in self._listing[1::3]]
        included = (
            origin.parent / self._expanded(setting.value)
            for origin, setting in zip(origins, self._all, strict=False)
            if setting.key.startswith("includeif.")
        )
        return {os.path.realpath(path) for path in {*origins, *included} if os.path.isfile(path)}

    def users_path(self, key: str) -> Path | None:
        """The file that a setting names, unless only the repository sets it."""
        values = [it.value for it in self._all if it.key == key.lower() and not it.is_the_repositorys]
        return self._workspace / self._expanded(values[-1]) if values and values[-1] else None

    def _expanded(self, path: str) -> str:
        return os.path.expanduser(re.sub(r"\A~(?=/)", lambda _: self._environment.get("HOME", "~"), path))

    @cached_property
    def _listing(self) -> list[str]:
        """Each setting's scope, origin and entry."""
        options = ("--show-scope", "--show-origin", "-z", "--list")
        return os.fsdecode(run_git(self._workspace, self._environment, "config", *options) or b"").split("\0")

    @cached_property
    def _all(self) -> list[Setting]:
        settings = []
        for scope, entry in zip(self._listing[::3], self._listing[2::3], strict=False):
            key, has_value, value = entry.partition("\n")
            settings.append(Setting(key, value if has_value else "true", scope in ("local", "worktree")))
        return settings
