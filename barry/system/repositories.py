"""Finds a git repository without running git."""

import os
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

REHEARSALS = "barry-rehearsals"
"""In a git folder, it holds each rehearsal's copy of the repository."""


def repository_root(folder: Path) -> Path | None:
    return next((place for place in (folder, *folder.parents) if os.path.lexists(place / ".git")), None)


def git_folders(workspace: Path) -> list[Path]:
    """The workspace's `.git`, and for a linked worktree or a submodule the folders with its index and its objects."""
    marker = (repository_root(workspace) or workspace) / ".git"
    folders = [marker]
    with suppress(OSError, ValueError):
        if marker.is_file():
            git_folder = marker.parent / marker.read_text().removeprefix("gitdir:").strip()
            # A repository could name any folder here, to make it writable, so it must look like git's own.
            if (git_folder / "HEAD").is_file():
                folders.append(git_folder)
                common = git_folder / (git_folder / "commondir").read_text().strip()
                folders += [common] if (common / "HEAD").is_file() else []
    return folders


def main_checkout(folder: Path) -> Path | None:
    """The same for all of a repository's worktrees. Any folder can claim to be one, so the repository must agree."""
    with suppress(OSError, ValueError):
        marker, own, *_ = git_folders(folder)
        listing = own.resolve().parent
        is_listed = listing.name in ("worktrees", REHEARSALS) and (listing.parent / "HEAD").is_file()
        if is_listed and (own / (own / "gitdir").read_text().strip()).samefile(marker):
            common = Path(*takewhile(REHEARSALS.__ne__, listing.parent.parts))  # a rehearsal may make worktrees too
            return common.parent if common.name == ".git" else common
    return repository_root(folder)


def repositories_around(folder: Path, user_home: Path) -> list[Path]:
    """The outermost checkout that holds the folder, and likewise for a linked worktree's main checkout.

    A repository of dotfiles doesn't make the whole home folder one project.
    """
    tops = []
    for start in (folder, main_checkout(folder) or folder):
        places = (it for it in reversed((start, *start.parents)) if not user_home.is_relative_to(it))
        top = next((it for it in places if os.path.isfile(it / ".git") or os.path.isfile(it / ".git/HEAD")), None)
        tops += [top] if top and top not in tops else []
    return tops
