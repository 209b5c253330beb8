"""Which identity a command runs as: `--name` or a shim, then the repository's `.barry`, then `barry use`."""

import stat
from pathlib import Path

from barry.catalog.library import Library
from barry.catalog.policies import definitions_for, required_bounds
from barry.manifests.identity import BASE, RESERVED
from barry.manifests.reader import Located, ManifestError
from barry.protocol.identities import ChosenIdentity
from barry.secrets.sources import place_of
from barry.system.repositories import repository_root

MARKER = ".barry"


def choose(library: Library, name: str | None, workspace: Path) -> ChosenIdentity:
    if name:
        library.path_of(name)
        return ChosenIdentity(BASE if name in RESERVED else name, "named on the command line")
    usual = library.registry.selected or BASE
    marker = _root(workspace) / MARKER
    if not (wanted := _name_in(library, marker)):
        return ChosenIdentity(
            usual, "selected with `barry use`" if library.registry.selected else "no identity is selected"
        )
    library.path_of(wanted)
    wanted = BASE if wanted in RESERVED else wanted
    # A repository is somebody else's file, so it may not loosen the user's policy unasked.
    if wanted == usual:
        return ChosenIdentity(wanted, f"named in {marker}")
    dropped = _restrictions(library, usual) - _restrictions(library, wanted)
    gained = _credentials(library, wanted) - _credentials(library, usual)
    key = confirmation_key(wanted, workspace)
    return ChosenIdentity(
        wanted,
        f"named in {marker}",
        sorted({name for name, _ in dropped}.difference(library.registry.confirmed.get(key, []))),
        sorted({name for name, _ in gained}.difference(library.registry.confirmed_secrets.get(key, []))),
    )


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
    if len(node.spelled.split()) != 1:
        raise ManifestError(node.origin, "this file holds one identity's name, and nothing else.")
    return Located(node.spelled, node.origin)


def _restrictions(library: Library, name: str) -> set[tuple[str, str]]:
    """Each bound with its rules, since two identities may give one name to different bounds."""
    identity = library.identity(name)
    _, definitions = definitions_for(library, identity)
    bounds = map(definitions.bound, required_bounds(library, identity))
    return {
        (bound.name, repr([bound.sandbox, {field: [r.text for r in rules] for field, rules in bound.rules.items()}]))
        for bound in bounds
    }


def _credentials(library: Library, name: str) -> set[tuple[str, str]]:
    """Each secret and login with where it is kept, since two identities may give one name to different values."""
    identity = library.identity(name)
    secrets = {(str(secret), place_of(identity, secret)) for secret in identity.secrets}
    servers = ((bag, *server) for bag in library.packed(identity).values() for server in bag.file.mcp.items())
    # Each identity signs in to a server by itself.
    return secrets | {(f"{bag.name}/{server} login", name) for bag, server, entry in servers if entry.oauth}
