"""The untracked files, such as `.env`, that a worktree gets from its checkout."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from barry.system.repositories import git_folders

_LIST = "barry-copies"


def copy_files(names: Iterable[str], checkout: str, top: str, git_folder: Path) -> None:
    """`git_folder` is the worktree's own, where the copies are listed. No file of the worktree's is replaced."""
    digests = {}
    for name in names:
        source, copy = Path(checkout, name), Path(top, name)
        if source.is_dir() and not source.is_symlink():  # a nested repository
            continue
        if os.path.lexists(copy) or not copy.resolve().is_relative_to(top):
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() and not source.resolve().is_relative_to(checkout):
            copy.symlink_to(source.resolve())
        else:
            shutil.copy2(source, copy, follow_symlinks=False)
        digests[name] = _digest_of(copy)
    (git_folder / _LIST).write_text(json.dumps(digests))


def copies_in(top: str) -> list[str]:
    """Empty unless it is a worktree of Barry's."""
    with suppress(OSError, ValueError, TypeError, IndexError):
        return [f"{top}/{name}" for name in dict(json.loads((git_folders(Path(top))[1] / _LIST).read_text()))]
    return []


def delete_unchanged_copies(top: str, git_folder: Path, tracked: Iterable[str]) -> None:
    """They are no work of the session's, and one with a secret must not be committed along with that work."""
    with suppress(OSError, ValueError, TypeError):  # a session may have changed the list
        digests = dict(json.loads((git_folder / _LIST).read_text()))
        for name in digests.keys() - set(tracked):
            with suppress(OSError):
                if (copy := Path(top, name)).parent.resolve().is_relative_to(top) and _digest_of(copy) == digests[name]:
                    copy.unlink()


def _digest_of(path: Path) -> str:
    if path.is_symlink() or not path.is_file():
        return os.readlink(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
