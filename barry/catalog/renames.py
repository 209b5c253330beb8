"""Finds an identity by its `id`, after the user has changed its name."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from barry.catalog.library import Library
from barry.manifests.bag import child
from barry.manifests.identity import RESERVED
from barry.manifests.inheritance import temporary_id
from barry.manifests.reader import ManifestError


class IdentityIndex(NamedTuple):
    """The names and ids that the identities have now."""

    names: frozenset[str]
    ids: dict[str, int]
    """Each id by name, except an id that can't be read or that two identities share, as after copying a folder."""

    def current_name(self, name: str, id: int | None) -> str:
        """The current name of the identity that had `name` and `id`. A name that is still in use is kept."""
        return name if name in self.names else next((new for new, it in self.ids.items() if it == id), name)


def index_identities(library: Library) -> IdentityIndex:
    """Reads only `name` and `id`, so an identity with a mistake in another key is still indexed."""
    ids: dict[str, int] = {}
    for name, path in library.identities:
        with suppress(ManifestError):
            id = child(library.node(path), "id").value or temporary_id(name)
            if isinstance(id, int) and 0 < id < 2**53:
                ids[str(name)] = id
    holders, names = Counter(ids.values()), map(str, library.identity_names)
    return IdentityIndex(frozenset((*RESERVED, *names)), {name: id for name, id in ids.items() if holders[id] == 1})
