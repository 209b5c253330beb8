"""Finds a git repository without running git."""

import os
from pathlib import Path


def repository_root(folder: Path) -> Path | None:
    return next((place for place in (folder, *folder.parents) if os.path.lexists(place / ".git")), None)
