"""From the files of a home to the policy of a selection, and to the list of what could be selected."""

from contextlib import suppress

from msgspec.structs import replace

from barry.catalog import guidance, resolve
from barry.catalog.actions import Catalog
from barry.catalog.bound_warnings import warnings_about
from barry.catalog.definitions import Bag, Definitions
from barry.catalog.library import Library
from barry.catalog.packing import packed_bag
from barry.catalog.places import places_for
from barry.manifests.harnesses import DEFAULT_HARNESS
from barry.manifests.inheritance import Identity
from barry.manifests.reader import ManifestError, origin_of
from barry.protocol import resolver
from barry.protocol.resolver import Availability, HarnessSettings, ResolvedPolicy, Selection


def definitions_for(library: Library, identity: Identity) -> tuple[dict[str, Bag], Definitions]:
    bags = library.packed(identity)
    return bags, Definitions(identity, bags, library.required(bags))


def default_selection(identity: Identity) -> Selection:
    return Selection(identity=identity.name, workspace="/", user_home="/")


def required_bounds(library: Library, identity: Identity) -> list[str]:
    """Those of a session that selects nothing. Raises `ManifestError` if the identity can't be used."""
    bags, definitions = definitions_for(library, identity)
    resolve.check_references(identity, definitions)
    selection = default_selection(identity)
    traits = resolve.selected_traits(identity, bags, definitions, selection)
    return [definitions.bound(name).name for name in resolve.bounds_in_force(identity, definitions, traits, selection)]


def resolve_selection(library: Library, selection: Selection) -> ResolvedPolicy:
    identity = library.identity(selection.identity)
    bags, definitions = definitions_for(library, identity)
    policy = resolve.resolve(identity, bags, definitions, selection, places_for(library, selection))
    packed = tuple(packed_bag(library, identity, bags[name]) for name in sorted(bags))
    if any(bag.stores for bag in packed) and (others := library.sharing_id(identity)):
        problem = f"`{others[0]}` has the same `id`, so the two would share their stores; give each its own."
        raise ManifestError(str(identity.path), problem)
    traits = [definitions.trait(name) for name in policy.traits]
    instructions = guidance.available_instructions(library, identity, bags.values())
    policy = replace(
        policy,
        bags=packed,
        instructions=guidance.mounted_instructions(instructions, definitions, traits),
        skills=guidance.mounted_skills(guidance.available_skills(bags.values()), traits),
        actions=Catalog(library, bags).index(),
    )
    provided = {bag.namespace for bag in bags.values()}
    lacking = [
        f"{origin_of(space) or trait.origin}: trait `{trait.name}` grants `{space}`, which no packed bag provides. "
        f"`barry pack {space}` adds it."
        for trait in traits
        for space in trait.namespaces
        if space not in provided
    ]
    return ResolvedPolicy(
        policy=policy,
        traits=traits,
        bound_sources=resolve.bounds_in_force(identity, definitions, traits, selection),
        harness=identity.harness or DEFAULT_HARNESS,
        adapters={name: HarnessSettings(a.model, a.mode, a.endpoint) for name, a in identity.adapters.items()},
        ui=identity.ui,
        warnings=identity.warnings + lacking + warnings_about(policy.bounds, provided),
    )


def list_definitions(library: Library, name: str) -> resolver.DefinitionList:
    """A broken identity or bag is a warning here, since this list is how people find the right name."""
    identity, warnings = library.identity(name), []
    installed: dict[str, Bag] = {}
    for bag in library.bag_folders:
        try:
            installed |= library.composed([library.bag(bag)])
        except ManifestError as error:
            warnings.append(str(error))
    usable = Definitions(identity, {})
    active_traits, active_bounds = set[str](), set[str]()
    try:
        packed, usable = definitions_for(library, identity)
        installed |= packed
        traits = resolve.selected_traits(identity, packed, usable, default_selection(identity))
        active_traits = {trait.name for trait in traits}
        active_bounds = set(resolve.bounds_in_force(identity, usable, traits, default_selection(identity)))
    except ManifestError as error:
        warnings.append(str(error))
    every = Definitions(library.base, {})
    with suppress(ManifestError):
        every = Definitions(library.base, installed)

    def standing(name: str, active: set[str], is_usable: bool) -> Availability:
        return "active" if name in active else "available" if is_usable else "not packed"

    all_traits, all_bounds = every.traits | usable.traits, every.bounds | usable.bounds
    return resolver.DefinitionList(
        [(all_traits[name], standing(name, active_traits, name in usable.traits)) for name in sorted(all_traits)],
        [(all_bounds[name], standing(name, active_bounds, name in usable.bounds)) for name in sorted(all_bounds)],
        list(dict.fromkeys(warnings)),
    )
