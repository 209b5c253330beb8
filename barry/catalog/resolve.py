"""An identity, its bags and a session's selection, merged into one `Policy`. Traits add; bounds take away."""

from collections.abc import Iterable, Mapping

from barry.catalog.definitions import Bag, Definitions
from barry.manifests.inheritance import Identity
from barry.manifests.reader import ManifestError
from barry.protocol.policy import SELF_BOUND, Bound, Grant, Policy
from barry.protocol.resolver import Selection, Trait

MAX_RULES = 100_000


def resolve(
    identity: Identity,
    bags: Mapping[str, Bag],
    definitions: Definitions,
    selection: Selection,
    places: dict[str, tuple[str, ...]],
) -> Policy:
    check_references(identity, definitions)
    traits = selected_traits(identity, bags, definitions, selection)
    bounds = tuple(map(definitions.bound, sorted(bounds_in_force(identity, definitions, traits, selection))))
    if sum(map(_size, bounds)) > MAX_RULES:
        largest = max(bounds, key=_size)
        problem = f"this policy has more rules than the limit of {MAX_RULES:,}; shorten `{largest.name}`, its largest."
        raise ManifestError(largest.origin, problem)
    grants = [Grant(space, trait.access, trait.name) for trait in traits for space in trait.namespaces]
    return Policy(
        workspace=selection.workspace,
        user_home=selection.user_home,
        identity=identity.name,
        identity_id=identity.id,
        traits=tuple(trait.name for trait in traits),
        grants=tuple(grants),
        bounds=bounds,
        tool_discovery=identity.tool_discovery,
        places=places,
    )


def _size(bound: Bound) -> int:
    return sum(map(len, bound.rules.values()))


def check_references(identity: Identity, definitions: Definitions) -> None:
    """A misspelt name is an error even where it is optional, and not on the day that someone selects it."""
    for name in identity.traits:
        definitions.trait(name)
    for name in identity.bounds:
        definitions.bound(name)
    for trait in with_included((name for name in identity.traits if name in identity.own_traits), definitions):
        for name in trait.bounds:
            definitions.bound(name)


def selected_traits(
    identity: Identity, bags: Mapping[str, Bag], definitions: Definitions, selection: Selection
) -> list[Trait]:
    names = list(selection.traits)
    if selection.default_traits:
        names += [name for name, is_default in identity.traits.items() if is_default]
    if identity.bag_grant == "identity":
        names += [name for name in identity.bags if name in definitions.traits and name in bags]
    return with_included(names, definitions)


def with_included(names: Iterable[str], definitions: Definitions) -> list[Trait]:
    found: dict[str, Trait] = {}
    pending = list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found[name] = definitions.trait(name)
            pending += found[name].includes
    return [found[name] for name in sorted(found)]


def bounds_in_force(
    identity: Identity, definitions: Definitions, traits: Iterable[Trait], selection: Selection
) -> dict[str, str]:
    """Each bound's name, with what put it there."""
    return {
        **dict.fromkeys(selection.bounds, "--bound"),
        **{name: f"trait {trait.name}" for trait in traits for name in trait.bounds},
        **{name: f"bag {bag}" for name, bag in definitions.enforced.items()},
        **{name: f"identity {identity.name}" for name, required in identity.bounds.items() if required},
        SELF_BOUND: "always on",
    }
