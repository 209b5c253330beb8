"""Finds and removes the bags' git checkouts and Python environments that nothing uses any more."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from barry.bags.environment import environment_of, note_needed
from barry.bags.git import shared_bounds_mark
from barry.catalog.library import Library
from barry.catalog.registry import Registry
from barry.home import Home
from barry.manifests.reader import ManifestError

_REVIEW_SECONDS = 3600  # a new checkout isn't installed until the user has read what it changes
_SHARED_SECONDS = 365 * 86400
_ENVIRONMENT_SECONDS = 30 * 86400  # a bag's folder may go back to a branch that needs it


def not_installed(home: Home) -> list[str]:
    """A live session or an unfinished run may still use some of these."""
    return [*_old_checkouts(home), *_old_environments(home)]


def _old_environments(home: Home) -> list[str]:
    library = Library(home)
    try:
        bags = [it for bag in map(library.bag, library.registry.bags) for it in (bag, *library.extensions(bag))]
    except ManifestError:  # what that bag needs isn't known
        return []
    needed = {environment_of(home, bag.folder, bag.file.dependencies) for bag in bags}
    for environment in filter(None, needed):
        note_needed(environment)
    others = (it for it in home.environments.glob("*/") if it not in needed)
    return [str(it) for it in others if _changed_at(it) < time.time() - _ENVIRONMENT_SECONDS]


def _old_checkouts(home: Home) -> list[str]:
    """Less those whose bounds a repository's policy has lately taken."""
    registry, now = Registry.load(home), time.time()
    installed = {part for folder in (*registry.bags.values(), *registry.identities) for part in Path(folder).parts}
    return [
        str(path)
        for path in home.checkouts.glob("*/")
        if path.name not in installed
        and _changed_at(path) < now - _REVIEW_SECONDS
        and _changed_at(shared_bounds_mark(path)) < now - _SHARED_SECONDS
    ]


def remove(folder: str) -> None:
    """It is renamed first, so that half a folder never passes for a whole one."""
    with suppress(OSError):
        path = Path(folder)
        shared_bounds_mark(path).unlink(missing_ok=True)
        shutil.rmtree(path.rename(path.with_name(f".{path.name.lstrip('.')}")))


def _changed_at(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0
