"""Which identity a command runs as: `--name` or a shim, then the repository's `.barry`, then `barry use`."""

import stat
from pathlib import Path

from barry.catalog.library import Library
from barry.catalog.policies import definitions_for, required_bounds
from barry.manifests.identity import BASE, RESERVED
from barry.manifests.reader import Located, ManifestError
from barry.repositories import repository_root
from protocol.identities import Chosen

MARKER = ".barry"


def choose(library: Library, name: str | None, workspace: Path) -> Chosen:
    if name:
        library.path_of(name)
        return Chosen(BASE if name in RESERVED else name, "named on the command line")
    usual = library.registry.selected or BASE
    marker = _root(workspace) / MARKER
    if not (wanted := _name_in(library, marker)):
        return Chosen(usual, "selected with `barry use`" if library.registry.selected else "no identity is selected")
    library.path_of(wanted)
    wanted = BASE if wanted in RESERVED else wanted
    # A repository is somebody else's file, so it may not loosen the user's policy unasked.
    dropped = set() if wanted == usual else _restrictions(library, usual) - _restrictions(library, wanted)
    confirmed = library.registry.confirmed.get(confirmation_key(wanted, workspace), [])
    return Chosen(wanted, f"named in {marker}", sorted({name for name, _ in dropped}.difference(confirmed)))


def confirmation_key(name: str, workspace: Path) -> str:
    return f"{name} {_root(workspace)}"


def _root(workspace: Path) -> Path:
    return repository_root(workspace) or workspace


def _name_in(library: Library, marker: Path) -> str | None:
    """Barry's home has this name too, so only a regular file counts."""
    try:
        if not stat.S_ISREG(marker.lstat().st_mode):
            return None
    except OSError:
        return None
    node = library.node(marker)  # as YAML, which takes any usual encoding, blank lines and comments
    if node.value is not None and (not node.spelled or len(node.spelled.split()) > 1):
        raise ManifestError(node.origin, "this file holds one identity's name, and nothing else.")
    return Located(node.spelled, node.origin) if node.value is not None else None


def _restrictions(library: Library, name: str) -> set[tuple[str, str]]:
    """Each bound with its rules, since two identities may give one name to different bounds."""
    identity = library.identity(name)
    _, definitions = definitions_for(library, identity)
    bounds = map(definitions.bound, required_bounds(library, identity))
    return {
        (bound.name, repr([bound.sandbox, {field: [r.text for r in rules] for field, rules in bound.rules.items()}]))
        for bound in bounds
    }
