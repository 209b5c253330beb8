"""The folders that belong to each identity: its `folders`, their worktrees, and its own profiles of harnesses."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from barry.catalog.library import Library
from barry.manifests.inheritance import Identity
from barry.manifests.reader import ManifestError, origin_of
from barry.policy.patterns import quoted
from barry.protocol.policy import OTHER_IDENTITIES, Bound, Rule
from barry.system.paths import is_within

_FOLDERS_KEY = re.compile(rb"""folders['"]?\s*:""")


class OwnedFolder(NamedTuple):
    path: str
    identity: str
    origin: str
    worktrees: Path


def owned_folders(library: Library, user_home: str) -> list[OwnedFolder]:
    """A broken file that mentions `folders` is an error for every identity, or its folders would lie open."""
    owned = list(_owned_folders(library, user_home))
    for one, other in combinations(owned, 2):
        if one.identity != other.identity and (is_within(one.path, other.path) or is_within(other.path, one.path)):
            problem = f"{other.path} of `{other.identity}` overlaps {one.path} of `{one.identity}`, at {one.origin}."
            raise ManifestError(other.origin, f"{problem} A folder can belong to only one identity.")
    return owned


def _owned_folders(library: Library, user_home: str) -> Iterator[OwnedFolder]:
    for name, path in library.identities:
        content = b""
        with suppress(ManifestError):
            content = library.read(path).replace(b"\0", b"")  # it may be UTF-16
        if _FOLDERS_KEY.search(content):
            identity = library.identity_at(path)
            for folder in identity.folders:
                whole = user_home + folder[1:] if folder.startswith("~") else folder
                yield OwnedFolder(os.path.realpath(whole), name, origin_of(folder), worktrees_of(library, identity))


def worktrees_of(library: Library, identity: Identity) -> Path:
    """Where its worktrees go. One that has `folders` keeps them apart, since they hold its code and secrets too."""
    return library.home.worktrees / (f"@{identity.id or identity.name}" if identity.folders else "")


def profiles_of(library: Library, identity: Identity) -> dict[str, Path]:
    """By harness. They are kept under the identity's `id`, if it has one, and so outlast a new name."""
    own = (harness for harness, entry in identity.adapters.items() if entry.profile == "own")
    return {harness: library.home.profiles / str(identity.id or identity.name) / harness for harness in own}


def bound_against_others(library: Library, identity: Identity, user_home: str) -> Bound | None:
    folders = [it for it in owned_folders(library, user_home) if it.identity != identity.name]
    rules = [Rule(quoted(it.path), it.origin) for it in folders]
    rules += (Rule(quoted(path)) for path in dict.fromkeys(it.worktrees for it in folders))
    profiles = (it for it in library.home.profiles.glob("*") if it.name != str(identity.id or identity.name))
    rules += (Rule(quoted(path)) for path in sorted(profiles))
    advice = "That folder belongs to another of the user's identities"
    return Bound(OTHER_IDENTITIES, advice, rules={"files.deny": tuple(rules)}, summary=advice) if rules else None
