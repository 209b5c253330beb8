"""Following an identity by its `id`, after its name has been edited."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from barry.catalog.library import Library
from barry.manifests.bag import child
from barry.manifests.identity import RESERVED
from barry.manifests.inheritance import temporary_id
from barry.manifests.reader import ManifestError


class IdentityIndex(NamedTuple):
    """The identities of today."""

    names: frozenset[str]
    ids: dict[str, int]
    """By name. Without those that can't be read, or that two share, as they do when a folder is copied."""

    def name_now(self, name: str, id: int | None) -> str:
        """A name that is still in use means whoever has it."""
        return name if name in self.names else next((new for new, its in self.ids.items() if its == id), name)


def index_identities(library: Library) -> IdentityIndex:
    """It reads two keys of each file, so an identity with a mistake in another is still known."""
    ids: dict[str, int] = {}
    for name, path in library.identities:
        with suppress(ManifestError):
            id = child(library.node(path), "id").value or temporary_id(name)
            if isinstance(id, int) and 0 < id < 2**53:
                ids[str(name)] = id
    holders, names = Counter(ids.values()), (str(found.name) for found in library.identities)
    return IdentityIndex(frozenset((*RESERVED, *names)), {name: id for name, id in ids.items() if holders[id] == 1})
