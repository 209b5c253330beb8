"""Reads what the guards need to know of a git repository, without running git."""

import re
from posixpath import dirname, join
from typing import NamedTuple

from barry.policy.disk import Disk
from barry.policy.shell.unknown import UNKNOWN

_SECTION = re.compile(r'\s*\[\s*([\w.-]+)(?:\s+"(.*)")?\s*\](.*)')
_SETTING = re.compile(r'\s*([\w-]+)\s*=\s*(?:"([^"]*)"|([^#;]*))')


class Repository(NamedTuple):
    """Both paths have their links resolved."""

    top: str
    """The work tree, or the git folder of a bare repository."""
    git_folder: str
    """The folder with the objects, which linked worktrees share."""


def find_repository(folder: str, disk: Disk) -> Repository | None:
    """The repository that git would find from a folder, whose end need not exist."""
    if UNKNOWN in folder:
        return None
    folder = disk.resolve(folder)
    while not (found := repository_at(folder, disk)) and folder != "/":
        folder = dirname(folder)
    return found


def repository_at(folder: str, disk: Disk) -> Repository | None:
    marker = join(folder, ".git")
    if disk.is_folder(marker):
        return Repository(folder, _shared_folder(marker, disk))
    if disk.exists(marker):
        target = (disk.text(marker) or "").removeprefix("gitdir:").strip().partition(UNKNOWN)[0]
        return Repository(folder, _shared_folder(join(folder, target), disk))
    if disk.exists(f"{folder}/HEAD") and (disk.is_folder(f"{folder}/objects") or disk.exists(f"{folder}/commondir")):
        return Repository(folder.removesuffix("/.git"), _shared_folder(folder, disk))
    return None


def _shared_folder(git_folder: str, disk: Disk) -> str:
    shared = (disk.text(f"{git_folder}/commondir") or "").strip().partition(UNKNOWN)[0]
    return disk.resolve(join(git_folder, shared) if shared else git_folder)


def has_reference(repository: Repository, name: str, disk: Disk) -> bool:
    """Whether a branch or a tag has this name."""
    references = (f"refs/heads/{name}", f"refs/tags/{name}")
    paths = (f"{repository.git_folder}/{reference}" for reference in references)
    if any(disk.exists(path) and not disk.is_folder(path) for path in paths):
        return True
    packed = disk.text(f"{repository.git_folder}/packed-refs") or ""
    return any(f" {reference}\n" in packed for reference in references)


def settings_of(repository: Repository, disk: Disk) -> list[tuple[str, str]]:
    """The repository's own configuration, with names such as `remote.origin.url`."""
    settings, section = [], ""
    for line in (disk.text(f"{repository.git_folder}/config") or "").splitlines():
        disk.spend()
        if header := _SECTION.match(line):
            section, line = header[1].lower() + (f".{header[2]}" if header[2] else ""), header[3]
        if setting := _SETTING.match(line):
            settings.append((f"{section}.{setting[1].lower()}", setting[2] or (setting[3] or "").strip()))
    return settings
