"""Turns a bag into a `PackedBag`, with the paths of its stores, so that a live session never rereads a manifest."""

from contextlib import suppress
from pathlib import Path

from barry.bags.environment import environment_of
from barry.catalog.definitions import Bag
from barry.catalog.library import Library
from barry.home import Home
from barry.manifests.identity import StoreOptions
from barry.manifests.inheritance import Identity
from barry.manifests.programs import OAuthEntry, ServerEntry, ToolEntry, secrets_in
from barry.manifests.reader import ManifestError, origin_of
from barry.protocol.policy import BagStore, Hook, OAuthClient, PackedBag, Role, ToolHints, UpstreamServer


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


def all_stores(library: Library) -> dict[Path, tuple[Identity, Bag, BagStore]]:
    """The stores of every identity that can be read. A file that several identities share is listed once."""
    stores: dict[Path, tuple[Identity, Bag, BagStore]] = {}
    for name in library.identity_names:
        with suppress(ManifestError):
            identity = library.identity(name)
            for bag in library.packed(identity).values():
                for store in stores_of(library.home, identity, bag):
                    stores.setdefault(Path(store.path), (identity, bag, store))
    return stores


def packed_bag(library: Library, identity: Identity, bag: Bag) -> PackedBag:
    file, settings = bag.file, identity.bags.get(bag.namespace)
    source = library.registry.sources.get(bag.namespace)
    environment = environment_of(library.home, bag.folder, file.dependencies)
    named = secrets_in(text for server in file.mcp.values() for text in server.settings())
    unnamed = tuple(name for name in (*file.secrets, *file.optional_secrets) if name not in named)
    return PackedBag(
        name=bag.name,
        namespace=bag.namespace,
        folder=str(bag.folder),
        tools_file=file.tools,
        host=file.host,
        visibility=settings.visibility() if settings else {},
        secrets=(*file.secrets, *file.optional_secrets),
        optional_secrets=tuple(name for name in file.optional_secrets if name not in file.secrets),
        stores=stores_of(library.home, identity, bag),
        commit=source.commit if source else None,
        environment=str(environment) if environment else None,
        timeout=file.timeout,
        servers=tuple(_server(name, entry, unnamed) for name, entry in file.mcp.items()),
        hooks=tuple(Hook(it.event, it.run, tuple(it.tools), it.timeout, origin_of(it.run)) for it in file.hooks),
        services={name: service.run for name, service in file.services.items()},
    )


def _server(name: str, entry: ServerEntry, unnamed_secrets: tuple[str, ...]) -> UpstreamServer:
    """A server gets the secrets that it names. A local server also gets those that no server names."""
    return UpstreamServer(
        name=name,
        command=(entry.command, *entry.args) if entry.command else (),
        env=entry.env,
        url=entry.url,
        headers=entry.headers,
        oauth=bool(entry.oauth),
        oauth_client=None if isinstance(entry.oauth, bool) else _oauth_client(entry.oauth),
        host=entry.host,
        secrets=(*secrets_in(entry.settings()), *(unnamed_secrets if entry.command else ())),
        tools={tool: _hints(hints) for tool, hints in entry.tools.items()},
        aliases=tuple(map(str, entry.aliases)),
        cwd=entry.cwd,
        disabled_tools=tuple(entry.disabled_tools),
        enabled_tools=None if entry.enabled_tools is None else tuple(entry.enabled_tools),
    )


def _oauth_client(entry: OAuthEntry) -> OAuthClient:
    scopes = None if entry.scopes is None else tuple(entry.scopes)
    return OAuthClient(entry.client_id, entry.client_secret, entry.issuer, scopes, entry.redirect_uri)


def _hints(entry: ToolEntry) -> ToolHints:
    lists: dict[Role, list[str] | None] = {
        "read": entry.reads,
        "write": entry.writes,
        "shell": entry.shell,
        "url": entry.urls,
    }
    roles = {argument: role for role, arguments in lists.items() for argument in arguments or ()}
    return ToolHints(entry.access, None if all(it is None for it in lists.values()) else roles)
