"""Chooses a command's identity: by `--name`, else by `folders`, else by a `.barry` file, else `barry use`."""

import os
import stat
from pathlib import Path

from barry.catalog.identity_folders import owned_folders
from barry.catalog.library import Library
from barry.catalog.policies import definitions_for, required_bounds
from barry.manifests.identity import BASE, RESERVED
from barry.manifests.reader import Located, ManifestError
from barry.protocol.identities import ChosenIdentity
from barry.secrets.sources import place_of
from barry.system.paths import is_within
from barry.system.repositories import main_checkout, repository_root

MARKER = ".barry"


def choose_identity(library: Library, name: str | None, workspace: Path) -> ChosenIdentity:
    if name:
        library.path_of(name)  # refuses an unknown name
        return ChosenIdentity(BASE if name in RESERVED else name, "named on the command line")
    places = (str(workspace), str(main_checkout(workspace) or workspace))
    for folder in owned_folders(library, str(Path.home())):
        if any(is_within(os.path.realpath(place), folder.path) for place in places):
            return ChosenIdentity(folder.identity, f"{folder.path} is among its `folders`")
    usual = library.registry.selected or BASE
    marker = _root(workspace) / MARKER
    if not (named := _name_in(library, marker)):
        why = "selected with `barry use`" if library.registry.selected else "no identity is selected"
        return ChosenIdentity(usual, why)
    library.path_of(named)
    named = BASE if named in RESERVED else named
    if named == usual:
        return ChosenIdentity(named, f"named in {marker}")
    # Somebody else may have written the repository's marker, so a looser policy needs the user's confirmation.
    dropped = _restrictions(library, usual) - _restrictions(library, named)
    gained = _credentials(library, named) - _credentials(library, usual)
    key = confirmation_key(named, workspace)
    return ChosenIdentity(
        named,
        f"named in {marker}",
        sorted({name for name, _ in dropped}.difference(library.registry.confirmed.get(key, []))),
        sorted({name for name, _ in gained}.difference(library.registry.confirmed_secrets.get(key, []))),
    )


def confirmation_key(name: str, workspace: Path) -> str:
    return f"{name} {_root(workspace)}"


def _root(workspace: Path) -> Path:
    return repository_root(workspace) or workspace


def _name_in(library: Library, marker: Path) -> str | None:
    """The identity that a `.barry` file names. Barry's home is also called `.barry`, so only a regular file counts."""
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
        (
            it.name,
            repr(
                [it.sandbox, it.trust, it.mode, {field: [r.text for r in rules] for field, rules in it.rules.items()}]
            ),
        )
        for it in bounds
    }


def _credentials(library: Library, name: str) -> set[tuple[str, str]]:
    """Each secret and login with where it is kept, since two identities may give one name to different values."""
    identity = library.identity(name)
    secrets = {(str(secret), place_of(identity, secret)) for secret in identity.secrets}
    secrets |= {(f"your {login} login", "") for login in identity.logins}
    servers = ((bag, *server) for bag in library.packed(identity).values() for server in bag.file.mcp.items())
    # Each identity signs in to a server by itself.
    return secrets | {(f"{bag.name}/{server} login", name) for bag, server, entry in servers if entry.oauth}
