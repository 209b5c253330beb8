"""Where each bag's stores are, for each identity."""

from contextlib import suppress
from pathlib import Path

from barry.catalog.definitions import Bag
from barry.catalog.library import Library
from barry.home import Home
from barry.manifests.identity import BASE, StoreOptions
from barry.manifests.inheritance import Identity
from barry.manifests.reader import ManifestError
from barry.protocol.policy import BagStore


def stores_of(home: Home, identity: Identity, bag: Bag) -> tuple[BagStore, ...]:
    """An extension has its parent's folder of stores, so it can share one by naming it."""
    owner = bag.name.partition("/")[0]
    options = identity.bags[owner].stores if owner in identity.bags else {}
    stores = []
    for name, declared in bag.file.stores.items():
        scope = "machine" if declared.scope == "machine" else f"identity-{identity.id}"
        path = options.get(name, StoreOptions()).path() or str(home.stores / scope / owner / f"{name}.db")
        migrations = declared.migrations and str(bag.folder / declared.migrations)
        stores.append(BagStore(str(name), declared.scope, path, migrations))
    return tuple(stores)


def every_store(library: Library) -> dict[Path, tuple[Identity, Bag, BagStore]]:
    """Those of every identity that can be read. A file that several share is listed once."""
    found: dict[Path, tuple[Identity, Bag, BagStore]] = {}
    for name in (BASE, *(it.name for it in library.identities)):
        with suppress(ManifestError):
            identity = library.identity(name)
            for bag in library.packed(identity).values():
                for store in stores_of(library.home, identity, bag):
                    found.setdefault(Path(store.path), (identity, bag, store))
    return found
