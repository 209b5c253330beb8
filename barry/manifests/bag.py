"""`bag.yaml`."""

from collections.abc import Callable
from typing import Any, Literal

from barry.manifests.bounds import BoundRules, BoundTest, Name, Reference, TraitFields
from barry.manifests.convert import Section
from barry.manifests.reader import MAX_DEPTH, Located, ManifestError, Node, origin_of
from barry.wording import suggest

FILE_NAME = "bag.yaml"
_MOST_VALUES = 500_000  # about what a manifest at the size limit can hold without constants


class DeclaredTrait(TraitFields, kw_only=True):
    description: str


class DeclaredBound(Section):
    description: str
    bound: BoundRules
    tests: list[BoundTest] = []


class BagFile(Section):
    name: Name
    description: str = ""
    version: str | None = None
    bags: list[Name] = []
    requires: list[Name] = []
    constants: dict[Name, Any] = {}
    traits: dict[Reference, DeclaredTrait] = {}
    bounds: dict[Reference, DeclaredBound] = {}
    enforce: list[Reference] = []
    tools: str | None = None
    host: Literal["identity", "session"] = "identity"

    def __post_init__(self) -> None:
        for declared in (self.traits, self.bounds):
            for name in declared:
                prefix, _, bare = name.rpartition(":")
                if prefix and prefix != self.name:
                    problem = f"a bag can't declare `{name}` under another bag's prefix; call it `{bare}`."
                    raise ManifestError(origin_of(name), problem)
                if prefix and bare in declared:
                    raise ManifestError(origin_of(name), f"`{name}` and `{bare}` are one name; keep one.")


def child(node: Node, key: str) -> Node:
    """The value under a key, or an empty node."""
    found = node.value.get(Located(key, "")) if isinstance(node.value, dict) else None
    return found or Node(None, node.origin)


def _names(node: Node) -> list[str]:
    return [item.spelled for item in node.value] if isinstance(node.value, list) else []


def with_constants(root: Node, other_bag: Callable[[Located], Node]) -> Node:
    """Replace each `{constant: name}` with its value, which keeps the origin of its definition."""
    remaining = _MOST_VALUES

    def expand(node: Node, bag: Node, depth: int) -> Node:
        nonlocal remaining
        remaining -= 1
        if depth > MAX_DEPTH or remaining < 0:
            raise ManifestError(node.origin, "constants refer to each other in a circle, or expand too far.")
        if isinstance(node.value, list):
            return Node([expand(item, bag, depth + 1) for item in node.value], node.origin)
        if not isinstance(node.value, dict):
            return node
        if "constant" not in node.value:
            return Node({key: expand(value, bag, depth + 1) for key, value in node.value.items()}, node.origin)
        if extra := [key for key in node.value if key != "constant"]:
            raise ManifestError(extra[0].origin, f"a constant reference takes no other key; remove `{extra[0]}`.")
        return expand(*_look_up(child(node, "constant"), bag, other_bag), depth + 1)

    return expand(root, root, 0)


def _look_up(reference: Node, bag: Node, other_bag: Callable[[Located], Node]) -> tuple[Node, Node]:
    owner, _, name = reference.spelled.rpartition(":")
    if owner and owner != child(bag, "name").spelled:
        if owner not in _names(child(bag, "bags")) + _names(child(bag, "requires")):
            raise ManifestError(reference.origin, f"to use a constant of `{owner}`, list it under `requires`.")
        bag = other_bag(Located(owner, reference.origin))
    constants = child(bag, "constants")
    known = constants.value if isinstance(constants.value, dict) else {}
    if name not in known:
        raise ManifestError(reference.origin, f"there is no constant `{reference.spelled}`.{suggest(name, known)}")
    return child(constants, name), bag
