"""Layers an identity's file over its ancestors'."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from barry.home import SHIPPED_BAGS
from barry.manifests import legacy
from barry.manifests.amendments import amended
from barry.manifests.bounds import BoundTest
from barry.manifests.identity import (
    BASE,
    AdapterEntry,
    BagSettings,
    BoundEntry,
    GitHub,
    IdentityFile,
    Notifier,
    SecretReference,
    StoreOptions,
    TraitEntry,
    check_session_settings,
    entries,
)
from barry.manifests.reader import ManifestError, origin_of
from barry.protocol.policy import SELF_BOUND, Bound, Limit, WorktreeRecipe
from barry.wording import listed, suggest

_SHIPPED_LATER = ("ask-irreversible",)
"""Shipped bounds whose names an identity may have taken before there were such bounds. Its own then wins."""


class Layer(NamedTuple):
    """The file of an identity, or of one of its ancestors."""

    name: str
    path: Path
    file: IdentityFile
    origins: dict[str, str]
    """Where each top-level key is written."""


class Secret(NamedTuple):
    reference: SecretReference
    folder: Path
    """The folder of the file that declares the secret. Its `.env` is the one to read."""


@dataclass
class Identity:
    name: str
    id: int
    path: Path
    display_name: str
    aliases: list[str]
    vault: str | None
    ancestors: list[str]
    """Its ancestors, nearest first."""
    outdated: bool
    """Whether its own file has retired keys."""
    bags: dict[str, BagSettings] = field(default_factory=dict)
    traits: dict[str, bool] = field(default_factory=dict)
    """Each trait that it names, and whether it is a default."""
    bounds: dict[str, bool] = field(default_factory=dict)
    """Each bound that it names, and whether every session carries it."""
    own_traits: dict[str, TraitEntry] = field(default_factory=dict)
    own_bounds: dict[str, Bound] = field(default_factory=dict)
    bound_tests: dict[str, list[BoundTest]] = field(default_factory=dict)
    amended: list[str] = field(default_factory=list)
    """The shipped bounds to which it or an ancestor makes exceptions."""
    adapters: dict[str, AdapterEntry] = field(default_factory=dict)
    harness: str | None = None
    secrets: dict[str, Secret] = field(default_factory=dict)
    logins: list[str] = field(default_factory=list)
    tool_discovery: str = "barry"
    bag_grant: str = "session"
    checkpoints: bool = True
    program_watcher: bool = True
    worktree: WorktreeRecipe = field(default_factory=WorktreeRecipe)
    budget: Limit = field(default_factory=Limit)
    usd_per_day: float | None = None
    git: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    status_notify: Notifier | None = None
    ui: str | None = None
    github: GitHub | None = None
    warnings: list[str] = field(default_factory=list)


def inherit(layers: Sequence[Layer], base: Identity | None) -> Identity:
    """`layers` run from the furthest ancestor to the identity itself.

    Every identity can use the traits and bounds that `base` defines, whether or not it inherits from it.
    """
    own = layers[-1]
    identity = Identity(
        name=own.name,
        id=own.file.id or temporary_id(own.name),
        path=own.path,
        display_name=own.file.display_name or own.name,
        aliases=own.file.aliases,
        vault=own.file.vault,
        ancestors=list(dict.fromkeys(layer.name for layer in reversed(layers) if layer.name != own.name)),
        outdated=not own.origins.keys().isdisjoint(legacy.RETIRED),
    )
    for layer in layers:
        shipped = base if base and layer.name != base.name else None
        _add_bags(identity, layer.file)
        _add_traits(identity, layer.file, shipped)
        _add_bounds(identity, layer, shipped, _replaceable(identity, layers))
        _add_adapters(identity, layer)
        _add_settings(identity, layer)
    if base:
        identity.own_traits = base.own_traits | identity.own_traits
        identity.own_bounds = base.own_bounds | identity.own_bounds
        identity.amended = list(base.amended if layers[0].name != BASE else ())
    for position, layer in enumerate(layers):
        _amend_bounds(identity, layer, layers[:position])
    return identity


def temporary_id(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:6]) + 1


def _add_bags(identity: Identity, file: IdentityFile) -> None:
    for name, own in entries(file.bags, BagSettings()):
        inherited = identity.bags.get(name, BagSettings())
        stores = dict(inherited.stores)
        for store, options in (own.stores or ({"default": own.store} if own.store else {})).items():
            overrides = {key: value for key, value in msgspec.structs.asdict(options).items() if value}
            cleared = {"filepath": None, "url": None} if options.filepath or options.url else {}
            stores[store] = msgspec.structs.replace(stores.get(store, StoreOptions()), **cleared | overrides)
        identity.bags[name] = BagSettings(
            extensions=list(dict.fromkeys(inherited.extensions + own.extensions)),
            stores=stores,
            tools=inherited.visibility() | own.visibility(),
        )


def _check_new_name(kind: str, name: str, taken: Iterable[str]) -> None:
    if ":" in name:
        raise ManifestError(origin_of(name), f"a {kind} defined here takes a bare name, without `:`.")
    if name in taken:
        raise ManifestError(origin_of(name), f"a {kind} named `{name}` exists already; give this one a new name.")


def _add_traits(identity: Identity, file: IdentityFile, base: Identity | None) -> None:
    taken = {*identity.traits, *(base.traits if base else ())}
    for name, entry in entries(file.traits, TraitEntry()):
        if entry.description:
            _check_new_name("trait", name, taken)
            taken.add(name)
            identity.own_traits[name] = entry
        identity.traits[name] = not entry.optional


def _replaceable(identity: Identity, layers: Sequence[Layer]) -> set[str]:
    """Of `_SHIPPED_LATER`, those that no earlier layer has required or defined for itself."""
    shipped = f"{layers[0].path}:" if layers[0].name == "base" else ()
    return {
        name
        for name in _SHIPPED_LATER
        if not identity.bounds.get(name)
        and (name not in identity.own_bounds or identity.own_bounds[name].origin.startswith(shipped))
    }


def _add_bounds(identity: Identity, layer: Layer, base: Identity | None, replaceable: set[str]) -> None:
    taken = {*identity.bounds, *((SELF_BOUND, *base.bounds) if base else ())} - replaceable
    for name, entry in entries(layer.file.bounds, BoundEntry()):
        if entry.description:
            _check_new_name("bound", name, taken)
            taken.add(name)
            identity.own_bounds[name] = entry.bound(name, entry.description, origin_of(name))
            identity.bound_tests[name] = entry.tests
        if entry.optional and identity.bounds.get(name):
            identity.warnings.append(f"{origin_of(name)}: `{name}` is required already, and can't be made optional.")
        else:
            identity.bounds[name] = not entry.optional
    if rules := layer.file.bound or layer.file.scope:
        name = legacy.inline_bound_name(layer.name)
        origin = layer.origins["bound" if layer.file.bound else "scope"]
        while name in taken:
            name += "-old"
        identity.own_bounds[name] = rules.bound(name, legacy.INLINE_DESCRIPTION, origin)
        identity.bounds[name] = True


def _amend_bounds(identity: Identity, layer: Layer, ancestors: Sequence[Layer]) -> None:
    shipped = [name for name, bound in identity.own_bounds.items() if bound.origin.startswith(f"{SHIPPED_BAGS}/")]
    required_by = {
        name: parent.name
        for parent in ancestors
        for name, entry in entries(parent.file.bounds, BoundEntry())
        if parent.name != BASE and not entry.optional
    }
    for name, amendment in layer.file.amend.items():
        if name == SELF_BOUND:
            raise ManifestError(origin_of(name), f"`{name}` protects Barry's own rules, and can't be amended.")
        if name not in shipped:
            hint = " Change its definition instead." if name in identity.own_bounds else suggest(name, shipped)
            raise ManifestError(origin_of(name), f"`{name}` is not a shipped bound, so it can't be amended.{hint}")
        if name in required_by:
            problem = f"the parent `{required_by[name]}` requires `{name}`, so only that identity can amend it."
            raise ManifestError(origin_of(name), problem)
        identity.own_bounds[name] = amended(identity.own_bounds[name], amendment)
        identity.amended.append(name)


def _add_adapters(identity: Identity, layer: Layer) -> None:
    own = legacy.adapters_of(layer.file, identity.harness)
    origin = layer.origins.get("adapters", str(layer.path))
    defaults = [name for name, adapter in own.items() if adapter.default]
    if len(defaults) > 1:
        raise ManifestError(origin, f"{listed(defaults)} each set `default: true`; keep one.")
    for name, adapter in own.items():
        identity.adapters[name] = legacy.overlaid(identity.adapters.get(name, AdapterEntry()), adapter)
    inherited = None if own.get(identity.harness or "", AdapterEntry()).default is False else identity.harness
    identity.harness = defaults[0] if defaults else inherited or legacy.default_among(identity.adapters)
    if identity.adapters and not identity.harness:
        raise ManifestError(origin, f"set `default: true` on one of {listed(identity.adapters)}.")


def _add_settings(identity: Identity, layer: Layer) -> None:
    file = layer.file
    identity.secrets |= {name: Secret(reference, layer.path.parent) for name, reference in file.secrets.items()}
    identity.tool_discovery = file.tool_discovery or identity.tool_discovery
    identity.logins = identity.logins if file.logins is None else file.logins
    identity.ui = file.ui or identity.ui
    identity.checkpoints = identity.checkpoints if file.checkpoints is None else file.checkpoints
    identity.program_watcher = identity.program_watcher if file.program_watcher is None else file.program_watcher
    check_session_settings(file)
    identity.git |= {key: str(value) for key in file.git.__struct_fields__ if (value := getattr(file.git, key))}
    identity.variables |= {str(name): str(value) for name, value in file.variables.items()}
    identity.folders = file.folders
    identity.worktree = file.worktree.recipe() if file.worktree else identity.worktree
    identity.budget = file.budget.limit() if file.budget else identity.budget
    identity.usd_per_day = file.usd_per_day or identity.usd_per_day
    identity.github = file.github or identity.github
    if file.status_notify and file.status_notify.tool:
        identity.status_notify = file.status_notify
    if file.bag_grant:
        identity.bag_grant = "identity" if file.bag_grant == "identity" else "session"
        if file.bag_grant != identity.bag_grant:
            warning = f"`bag_grant: {file.bag_grant}` is read as `session`; the other value is `identity`."
            identity.warnings.append(f"{origin_of(file.bag_grant)}: {warning}")
    identity.warnings += [
        f"{origin}: `{key}` is retired: {legacy.RETIRED[key]}. `barry doctor --fix` rewrites it."
        for key, origin in layer.origins.items()
        if key in legacy.RETIRED
    ]
