"""The folders around a workspace into which its scripts reach by habit: dotenv looks upwards, and `../api/.env` aside.

A search of the whole disk for denied files would take minutes, so only the top level of each of these is searched.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from os.path import basename, dirname
from pathlib import Path

from barry.policy.patterns import places_of, searched_folders
from barry.policy.tracked import read_index
from barry.protocol.policy import Policy
from barry.system.paths import ancestors, is_within

_MOST_PROJECTS = 200
"""Beside one repository. Each may need a mount, and a launch must stay quick."""


def neighbours_of(policy: Policy) -> set[str]:
    """The folders above the workspace's repository, and the projects beside it. The home folder has its own search."""
    home, places = os.path.realpath(policy.user_home), places_of(policy)
    barry_homes = [os.path.realpath(it) for it in places.get("barry-home", ())]
    not_projects = {"/", *map(os.path.realpath, places.get("tmp", ()))}
    searched = [os.path.realpath(it) for it in searched_folders({**places, "allowed": ()})]
    found: set[str] = set()
    for top in searched:
        if not (is_within(home, top) or any(is_within(top, it) for it in barry_homes)):
            found.update(ancestors(top), () if dirname(top) in not_projects else _projects_in(dirname(top)))
    return {folder for folder in found - {home, *not_projects} if not any(is_within(folder, top) for top in searched)}


def _projects_in(folder: str) -> list[str]:
    """The latest first."""
    with suppress(OSError), os.scandir(folder) as entries:
        folders = [it for it in entries if it.is_dir(follow_symlinks=False) and not it.name.startswith(".")]
        return [it.path for it in sorted(folders, key=lambda it: -it.stat().st_mtime)[:_MOST_PROJECTS]]
    return []


def committed_among(files: Iterable[str], environment: Mapping[str, str]) -> set[str]:
    """The neighbours' files that are exactly as git has them."""
    blobs = read_index(filter(_may_be_tracked, files), environment, with_filtered=False)
    return {path for path, blob in blobs.items() if blob.is_content_of(path)}


def _may_be_tracked(path: str) -> bool:
    """Saves starting git in each project, since nearly every such file is untracked."""
    try:
        return os.fsencode(basename(path)) + b"\0" in Path(dirname(path), ".git/index").read_bytes()
    except OSError:
        return os.path.isfile(f"{dirname(path)}/.git")
