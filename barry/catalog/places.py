"""The folders that `${name}` stands for in file patterns, on this machine and for one selection."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from barry.catalog.library import Library
from barry.home import PACKAGE
from barry.manifests.identity import BASE
from barry.manifests.reader import ManifestError
from barry.protocol.resolver import Selection
from barry.system.repositories import repository_root

_CODE = [PACKAGE, *sorted(path.resolve() for path in PACKAGE.iterdir() if path.is_symlink())]
"""In a clone, some of the package's folders are links to top-level folders."""
_MOVABLE = {
    "claude": (".claude", "CLAUDE_CONFIG_DIR"),
    "codex": (".codex", "CODEX_HOME"),
    "pi": (".pi/agent", "PI_CODING_AGENT_DIR"),
    "xdg-config": (".config", "XDG_CONFIG_HOME"),
    "xdg-data": (".local/share", "XDG_DATA_HOME"),
}


def places_for(library: Library, selection: Selection) -> dict[str, tuple[str, ...]]:
    home, given = Path(selection.user_home), selection.environment
    editable = library.bag(selection.edit_bag).name if selection.edit_bag else None
    own_environment = [Path(sys.prefix)] if sys.prefix != sys.base_prefix else []
    places = {
        "git": _git_folders(Path(selection.workspace)),
        "tmp": [Path(folder) for folder in ("/tmp", "/var/tmp", given.get("TMPDIR")) if folder],
        "checkouts": [Path(top) for top in selection.checkouts],
        "barry-home": [library.home.root],
        "barry-code": [*_CODE, *own_environment],
        "identities": [library.base_overlay.parent, *(found.path.parent for found in library.identities)],
        "bags": [Path(folder) for name, folder in library.registry.bags.items() if name != editable],
        "stores": [Path(f"{store}{ending}") for store in _outside_stores(library) for ending in ("", "-wal")],
    }
    for name, (usual, variable) in _MOVABLE.items():
        moved = given.get(variable, f"~/{usual}")  # both count, since a later session may not have the variable
        places[name] = [home / usual, home / moved[2:] if moved.startswith("~/") else Path(moved)]
    return {
        name: tuple(dict.fromkeys(os.path.normpath(os.path.join(selection.workspace, folder)) for folder in folders))
        for name, folders in places.items()
    }


def _outside_stores(library: Library) -> Iterator[str]:
    """Of every identity, since none may read another's."""
    for name in (BASE, *(found.name for found in library.identities)):
        with suppress(ManifestError):
            for settings in library.identity(name).bags.values():
                yield from filter(None, (options.path() for options in settings.stores.values()))


def _git_folders(workspace: Path) -> list[Path]:
    """A linked worktree or a submodule keeps its index, and shares its objects, elsewhere."""
    marker = (repository_root(workspace) or workspace) / ".git"
    folders = [marker]
    with suppress(OSError, ValueError):
        if marker.is_file():
            own = marker.parent / marker.read_text().removeprefix("gitdir:").strip()
            # A repository could name any folder here, to make it writable, so it must look like git's own.
            if (own / "HEAD").is_file():
                folders.append(own)
                common = own / (own / "commondir").read_text().strip()
                folders += [common] if (common / "HEAD").is_file() else []
    return folders
