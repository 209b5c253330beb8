"""Every trait and bound that an identity and its bags define, under its qualified name."""

from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from barry.manifests.bag import BagFile
from barry.manifests.bounds import BoundTest, TraitFields
from barry.manifests.inheritance import Identity
from barry.manifests.reader import Located, ManifestError, origin_of
from barry.protocol.policy import Bound
from barry.protocol.resolver import Trait
from barry.wording import suggest

T = TypeVar("T")
_READ_ONLY = "readonly"


class Bag(NamedTuple):
    name: str
    """The name that the bag is installed under. An extension's name is `parent/name`."""
    folder: Path
    file: BagFile
    skills: tuple[str, ...] = ()

    @property
    def namespace(self) -> str:
        return self.name.partition("/")[0]

    @property
    def has_tools(self) -> bool:
        return self.file.tools is not None or bool(self.file.mcp)

    def qualified(self, name: str, declared: Iterable[str], *, is_trait: bool = False) -> str:
        """Qualifies a name in this bag's manifest, if the bag declares it. Any other name is returned as it is."""
        own = self.file.name
        bare = name.removeprefix(f"{own}:")
        if bare == name and name not in declared and f"{own}:{name}" not in declared:
            return name
        return Located(self.name if is_trait and bare == own else f"{self.name}:{bare}", origin_of(name))


class Definitions:
    def __init__(self, identity: Identity, bags: Mapping[str, Bag], required: Mapping[str, Bag] = {}) -> None:
        """`bags` are the packed bags. A `required` bag adds its bounds, which can only restrict, but not its traits."""
        self.traits: dict[str, Trait] = {}
        self.bounds: dict[str, Bound] = dict(identity.own_bounds)
        self.tests: dict[str, list[BoundTest]] = dict(identity.bound_tests)
        self.enforced: dict[str, str] = {}
        """The bounds that packed bags put on every session, each with its bag."""
        self.bags = bags
        self._by_namespace: dict[str, list[Bag]] = {}
        for bag in bags.values():
            self._by_namespace.setdefault(bag.namespace, []).append(bag)
        for bag in (*required.values(), *bags.values()):
            self._add_bounds(bag)
        for bag in bags.values():
            self._add_automatic_traits(bag)
            self._add_declared_traits(bag)
            self.enforced |= {bag.qualified(name, bag.file.bounds): bag.name for name in bag.file.enforce}
        for name in (name for name in identity.amended if name in self.enforced):
            problem = f"the bag `{self.enforced[name]}` enforces `{name}`, so it can't be amended."
            raise ManifestError(origin_of(name), problem)
        for name, entry in identity.own_traits.items():
            if name in self.traits:
                raise ManifestError(origin_of(name), f"`{name}` is a packed bag's trait; give this one a new name.")
            self._add_trait(name, entry.description or "", entry, None)

    def trait(self, name: str) -> Trait:
        return _look_up("trait", name, self.traits)

    def bound(self, name: str) -> Bound:
        return _look_up("bound", name, self.bounds)

    def bounds_declared_by(self, bag_names: Container[str]) -> list[str]:
        # The inline bound of a trait that is named after its bag is `bag+bound`.
        return [name for name in self.bounds if name.removesuffix("+bound").partition(":")[0] in bag_names]

    def _add_bounds(self, bag: Bag) -> None:
        for key, declared in bag.file.bounds.items():
            name = bag.qualified(key, bag.file.bounds)
            self.bounds[name] = declared.bound.bound(name, declared.description, origin_of(key))
            self.tests[name] = declared.tests

    def _members_of(self, bag: Bag) -> list[Bag]:
        """A bag, its packed extensions, and every bag that they compose."""
        by_namespace: dict[str, list[Bag]] = {}
        pending = [bag.name]
        while pending:
            if (name := pending.pop()) not in by_namespace:
                by_namespace[name] = self._by_namespace.get(name, [])
                pending += [composed for member in by_namespace[name] for composed in member.file.bags]
        return [member for members in by_namespace.values() for member in members]

    def _add_automatic_traits(self, bag: Bag) -> None:
        members = self._members_of(bag)
        namespaces = tuple(sorted({other.namespace for other in members if other.has_tools}))
        skills = tuple(sorted({skill for other in members for skill in other.skills}))
        if not (namespaces or skills):
            return
        origin, read_name = origin_of(bag.file.name), f"{bag.name}:read"
        self.traits[bag.name] = Trait(
            bag.name, bag.file.description, origin, bag.name, namespaces, "readwrite", skills=skills
        )
        description = f"The `{bag.name}` trait, in a session that is read-only as a whole"
        self.traits[read_name] = Trait(
            read_name, description, origin, bag.name, includes=(bag.name,), bounds=(_READ_ONLY,)
        )

    def _add_declared_traits(self, bag: Bag) -> None:
        for key, declared in bag.file.traits.items():
            self._add_trait(bag.qualified(key, bag.file.traits, is_trait=True), declared.description, declared, bag)

    def _add_trait(self, name: str, description: str, fields: TraitFields, bag: Bag | None) -> None:
        includes, bounds = fields.includes, fields.bounds
        if bag:
            own_traits = {*bag.file.traits, bag.file.name, "read"}
            includes = [bag.qualified(other, own_traits, is_trait=True) for other in includes]
            bounds = [bag.qualified(other, bag.file.bounds) for other in bounds]
        if fields.bound:
            inline = f"{name}+bound"  # no declared name can hold a plus
            self.bounds[inline] = fields.bound.bound(inline, description, origin_of(name))
            bounds = [*bounds, inline]
        self.traits[name] = Trait(
            name,
            description,
            origin_of(name),
            bag.name if bag else None,
            tuple(dict.fromkeys(namespace for other in fields.bags for namespace in self._namespaces(other, bag))),
            "readwrite" if fields.access in ("readwrite", "write") else "read",
            tuple(includes),
            tuple(bounds),
            tuple(fields.skills),
            tuple(fields.instructions),
        )

    def _namespaces(self, name: str, declaring: Bag | None) -> list[str]:
        """The namespaces of a bag that a trait names. A bag that only composes, like `coding`, gives its members'."""
        if declaring and name == declaring.file.name:
            return [declaring.namespace]
        bag = self.bags.get(name)
        if bag and not bag.has_tools and bag.file.bags:
            return [other.namespace for other in self._members_of(bag) if other.has_tools]
        return [name]


def _look_up(kind: str, name: str, definitions: Mapping[str, T]) -> T:
    if name in definitions:
        return definitions[name]
    hint = suggest(name, definitions)
    if not hint.endswith("?"):
        hint = f" Pack the bag that declares it; `barry {kind} list` shows them all."
    raise ManifestError(origin_of(name), f"there is no {kind} `{name}` on this identity.{hint}")
