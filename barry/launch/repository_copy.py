"""A rehearsal's own copy of a repository's branches, tags, stash and settings, which goes when the rehearsal ends.

A linked worktree shares those with the user's checkout, and what it has done to them can't be told from the user's
own work. The copy is kept inside the repository's git folder, and borrows its objects.
"""

import os
import shutil
from pathlib import Path

_COPIED = ("HEAD", "config", "packed-refs", "shallow", "refs", "reftable", "logs/refs", "hooks", "info", "rr-cache")
_OF_A_SPARSE_CHECKOUT = ("config.worktree", "info/sparse-checkout")


def copy_repository(common: Path, own: Path, copy: Path, top: Path) -> None:
    """`own` is the git folder of the worktree that it starts from.

    `top` becomes the copy's work tree, with no files yet.
    """
    (copy / "objects/info").mkdir(parents=True)
    (copy / "objects/info/alternates").write_bytes(os.fsencode(f"{common}/objects\n"))
    for name in _COPIED:
        if (common / name).is_dir():
            shutil.copytree(common / name, copy / name, ignore=_locks_and_broken_links)
        elif (common / name).is_file():
            shutil.copy(common / name, copy / name)
    for name in filter(lambda it: (own / it).is_file(), _OF_A_SPARSE_CHECKOUT):
        (copy / name).parent.mkdir(exist_ok=True)
        shutil.copy(own / name, copy / name)
    top.mkdir()
    (top / ".git").write_bytes(os.fsencode(f"gitdir: {copy}\n"))
    (copy / "gitdir").write_bytes(os.fsencode(f"{top}/.git\n"))  # as a linked worktree has, for `main_checkout`


def _locks_and_broken_links(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if name.endswith(".lock") or not os.path.exists(os.path.join(folder, name))]
