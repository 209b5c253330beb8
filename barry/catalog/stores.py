"""Where each bag's stores are, for each identity."""

from contextlib import suppress
from pathlib import Path

from barry.catalog.definitions import Bag
from barry.catalog.library import Library
from barry.home import Home
from barry.manifests.identity import StoreOptions
from barry.manifests.inheritance import Identity
from barry.manifests.reader import ManifestError
from barry.protocol.policy import BagStore


def stores_of(home: Home, identity: Identity, bag: Bag) -> tuple[BagStore, ...]:
    """An extension's stores are in its parent's folder, so it can share a store with its parent by naming it."""
    options = identity.bags[bag.namespace].stores if bag.namespace in identity.bags else {}
    stores = []
    for name, declared in bag.file.stores.items():
        scope = "machine" if declared.scope == "machine" else f"identity-{identity.id}"
        path = options.get(name, StoreOptions()).path() or str(home.stores / scope / bag.namespace / f"{name}.db")
        migrations = declared.migrations and str(bag.folder / declared.migrations)
        stores.append(BagStore(str(name), declared.scope, path, migrations))
    return tuple(stores)


def every_store(library: Library) -> dict[Path, tuple[Identity, Bag, BagStore]]:
    """The stores of every identity that can be read. A file that several identities share is listed once."""
    stores: dict[Path, tuple[Identity, Bag, BagStore]] = {}
    for name in library.identity_names:
        with suppress(ManifestError):
            identity = library.identity(name)
            for bag in library.packed(identity).values():
                for store in stores_of(library.home, identity, bag):
                    stores.setdefault(Path(store.path), (identity, bag, store))
    return stores
