"""Finds and removes the checkouts of git bags that nothing uses any more."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from barry.bags.git import shared_bounds_mark
from barry.catalog.registry import Registry
from barry.home import Home

_REVIEW_SECONDS = 3600  # a new checkout isn't installed until the user has read what it changes
_SHARED_SECONDS = 365 * 86400


def not_installed(home: Home) -> list[str]:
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


def remove(checkout: str) -> None:
    """It is renamed first, so that half a checkout never passes for a whole one."""
    with suppress(OSError):
        path = Path(checkout)
        shared_bounds_mark(path).unlink(missing_ok=True)
        shutil.rmtree(path.rename(path.with_name(f".{path.name.lstrip('.')}")))


def _changed_at(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0
