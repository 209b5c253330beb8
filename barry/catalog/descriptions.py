"""Describes identities, bags, traits and bounds for the `show` and `list` commands. A broken one has a `problem`."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from barry.catalog.actions import ActionCatalog
from barry.catalog.definitions import Definitions
from barry.catalog.library import Library, extension_names
from barry.catalog.policies import default_selection, definitions_for, required_bounds, select
from barry.manifests import legacy
from barry.manifests.identity import BASE
from barry.manifests.inheritance import Identity
from barry.manifests.reader import ManifestError
from barry.protocol.identities import BagInfo, IdentityInfo
from barry.protocol.policy import SELF_BOUND
from barry.protocol.resolver import Availability, DefinitionList, Trait

T = TypeVar("T")


def describe_identities(library: Library) -> list[IdentityInfo]:
    infos = []
    for name, path in [(BASE, library.base_overlay), *library.identities]:
        try:
            identity = library.base if path == library.base_overlay else library.identity_at(path)
            infos.append(describe_identity(library, identity))
        except ManifestError as error:
            selected = name == library.registry.selected
            infos.append(IdentityInfo(name=name, path=str(path), selected=selected, problem=str(error)))
    return infos


def problem_of(library: Library, identity: Identity) -> str | None:
    try:
        required_bounds(library, identity)
    except ManifestError as error:
        return str(error)
    return None


def describe_identity(library: Library, identity: Identity) -> IdentityInfo:
    extensions = [f"{bag}/{name}" for bag, settings in identity.bags.items() for name in settings.extensions]
    return IdentityInfo(
        name=identity.name,
        path=str(identity.path),
        selected=identity.name == (library.registry.selected or BASE),
        problem=problem_of(library, identity),
        display_name=identity.display_name,
        id=identity.id,
        inherits=identity.ancestors,
        aliases=identity.aliases,
        bags=[*identity.bags, *extensions],
        traits=[name for name, default in identity.traits.items() if default],
        optional_traits=[name for name, default in identity.traits.items() if not default],
        bounds=[name for name, required in ({SELF_BOUND: True} | identity.bounds).items() if required],
        optional_bounds=[name for name, required in identity.bounds.items() if not required],
        harness=identity.harness,
        adapters={
            name: legacy.settings_of(adapter) | {"default": name == identity.harness}
            for name, adapter in identity.adapters.items()
        },
        secrets={name: _as_written(secret.reference) for name, secret in identity.secrets.items()},
        vault=identity.vault,
        tool_discovery=identity.tool_discovery,
        bag_grant=identity.bag_grant,
        status_notify=_as_written(identity.status_notify) or None,
        ui=identity.ui,
        github=_as_written(identity.github) or None,
        outdated=identity.outdated,
        warnings=identity.warnings,
    )


def _as_written(section: object) -> dict[str, Any]:
    fields = msgspec.to_builtins(section, enc_hook=str) or {}
    return {key: value for key, value in fields.items() if value is not None}


def describe_bag(library: Library, name: str, folder: Path) -> BagInfo:
    source = library.registry.sources.get(name)
    info = BagInfo(name=name, path=str(folder), shipped=name not in library.registry.bags)
    info = msgspec.structs.replace(info, source=source and source.url, commit=source and source.commit)
    try:
        bag = library.bag(name)
    except ManifestError as error:
        return msgspec.structs.replace(info, problem=str(error))
    file, fields = bag.file, ("description", "version", "bags", "requires", "enforce", "secrets", "dependencies")
    return msgspec.structs.replace(
        info,
        **{field: getattr(file, field) for field in fields},
        servers=list(file.mcp),
        hooks=[f"{hook.event}: {hook.run}" for hook in file.hooks],
        services=list(file.services),
        stores=list(file.stores),
        actions=[action.name for action in ActionCatalog(library, {name: bag}).actions()],
        jobs=list(file.jobs),
        schedules=list(file.schedules),
        skills=list(bag.skills),
        instructions=sorted(path.stem for path in folder.glob("instructions/*.md")),
        extensions=extension_names(folder),
    )


def list_definitions(library: Library, name: str) -> DefinitionList:
    """A broken identity or bag is only a warning here, since this list is how people find the right name."""
    identity, (bags, warnings) = library.identity(name), library.readable_bags()
    usable = Definitions(identity, {})
    active_traits, active_bounds = list[Trait](), dict[str, str]()
    try:
        packed, usable = definitions_for(library, identity)
        bags |= packed
        active_traits, active_bounds = select(identity, usable, default_selection(identity))
    except ManifestError as error:
        warnings.append(str(error))
    installed = Definitions(library.base, {})
    with suppress(ManifestError):
        installed = Definitions(library.base, bags)
    return DefinitionList(
        _with_availability(installed.traits, usable.traits, {trait.name for trait in active_traits}),
        _with_availability(installed.bounds, usable.bounds, active_bounds),
        list(dict.fromkeys(warnings)),
    )


def _with_availability(
    installed: dict[str, T], usable: dict[str, T], active: Container[str]
) -> list[tuple[T, Availability]]:
    return [
        (definition, "active" if name in active else "available" if name in usable else "not packed")
        for name, definition in sorted((installed | usable).items())
    ]
