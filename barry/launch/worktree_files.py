"""Sorts a worktree's files into those that can be made again and those that would be lost with it."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

DEPENDENCY_FOLDERS = frozenset(
    ("node_modules", ".venv", ".tox", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
)


class Contents(NamedTuple):
    """Paths from the worktree's top. A folder with no tracked file in it is one entry, which ends in a slash."""

    tracked: list[str]
    dependencies: list[str]
    output: list[str]
    """All other files. They are found on the disk, since git doesn't list every file that it leaves out of a commit."""


def sort_contents(top: str, tracked: Collection[str]) -> Contents:
    """No link is followed."""
    tracked_folders = {str(folder) for file in tracked for folder in PurePath(file).parents}
    contents, pending = Contents([], [], []), [""]
    for folder in pending:
        for entry in sorted(os.scandir(os.path.join(top, folder)), key=lambda it: it.name):
            if (path := folder + entry.name) == ".git":
                continue
            if not entry.is_dir(follow_symlinks=False):
                (contents.tracked if path in tracked else contents.output).append(path)
            elif path in tracked_folders:
                pending.append(f"{path}/")
            elif entry.name in DEPENDENCY_FOLDERS:
                contents.dependencies.append(f"{path}/")
            elif _holds_a_file(entry.path):
                contents.output.append(f"{path}/")
    return contents


def delete_all_but_output(top: str, contents: Contents) -> None:
    for folder in contents.dependencies:
        shutil.rmtree(Path(top, folder))
    for file in contents.tracked:
        Path(top, file).unlink()
    parents = {folder for file in contents.tracked for folder in PurePath(file).parents[:-1]}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):  # it holds output
            Path(top, parent).rmdir()


def disk_use(top: str) -> int:
    """In bytes. What can't be read is not counted."""
    return sum(_sizes_under(top))


def _sizes_under(top: str) -> Iterator[int]:
    for folder, folders, files in os.walk(top):
        for name in (*folders, *files):
            with suppress(OSError):
                yield os.lstat(os.path.join(folder, name)).st_blocks * 512


def _holds_a_file(folder: str) -> bool:
    with os.scandir(folder) as entries:
        return any(not it.is_dir(follow_symlinks=False) or _holds_a_file(it.path) for it in entries)
