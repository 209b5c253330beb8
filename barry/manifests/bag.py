"""The shape of `bag.yaml`, and the expansion of its constants. `programs.py` has its servers, hooks and services."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from barry.manifests.action import ActionName, Duration, InlineAction, JobEntry, Kebab, Retries
from barry.manifests.bounds import BoundRules, BoundTest, Name, Reference, TraitFields
from barry.manifests.convert import Section, matching
from barry.manifests.identity import SecretName
from barry.manifests.programs import HookEntry, ServerEntry, ServiceEntry, secrets_in
from barry.manifests.reader import MAX_DEPTH, Located, ManifestError, Node, origin_of
from barry.manifests.runs import WorktreeEntry
from barry.protocol.runs import Notify
from barry.wording import suggest


class ScheduleEntry(Section, kw_only=True):
    # `barry.schedules.timetable` checks the trigger later, so that a mistake in one schedule hides no other.
    action: ActionName | InlineAction
    """An action's name, or the action itself."""
    description: str = ""
    """What it is for."""
    every: Duration | None = None
    """An interval of real time: seconds, or a number with `s`, `m`, `h` or `d`."""
    cron: str | None = None
    """Five fields, or a name such as `@daily`."""
    at: str | None = None
    """One ISO-8601 time, or `login`."""
    github: (
        Annotated[str, matching(r"[a-z_]+(\.[a-z_]+)?", "an event, such as `push` or `pull_request.opened`")] | None
    ) = None
    """A GitHub event, with or without its action."""
    timezone: str | None = None
    """An IANA name such as `Europe/Paris`, if not the machine's zone."""
    inputs: dict[str, Any] = {}
    """The action's inputs."""
    workspace: Annotated[str, matching(r"[^\x00]+", "a folder's path")] | None = None
    """The folder that it works in, if not the bag's."""
    worktree: bool | WorktreeEntry = False
    """Work in a fresh git worktree of the workspace."""
    traits: list[Reference] = []
    """Added to the identity's defaults."""
    bounds: list[Reference] = []
    """Added to the identity's."""
    harness: str | None = None
    """The agent, if not the action's or the identity's."""
    model: str | None = None
    """The model, if not the action's or the identity's."""
    endpoint: str | None = None
    """A model server, if not the identity's."""
    missed: Literal["once", "skip"] = "once"
    """Whether the last slot that fell during sleep or downtime is made up."""
    overlap: Literal["skip", "queue"] | None = None
    """What becomes of a slot while an earlier run goes on. By default a time is skipped, and an event is queued."""
    retries: Retries | None = None
    """How many more attempts each step gets after a failure or an interruption."""
    notify: Notify = "failures"
    """When the identity's `status_notify` is told: of each failure, of every run, or once a day."""

    def __post_init__(self) -> None:
        if [self.every, self.cron, self.at, self.github].count(None) != 3:
            raise ValueError("needs exactly one of `every`, `cron`, `at` and `github`")
        if self.worktree and not self.workspace:
            raise ValueError("has `worktree`, so it needs a `workspace` in a git repository")


FILE_NAME = "bag.yaml"
_MAX_VALUES = 500_000  # about what a manifest at the size limit can hold without constants


class DeclaredTrait(TraitFields, kw_only=True):
    description: str
    """What the trait is for."""


class DeclaredBound(Section):
    key_errors: ClassVar[Mapping[str, str]] = {
        key: f"in a bag, `{key}` goes beneath `bound:`." for key in BoundRules.__struct_encode_fields__
    }
    description: str
    """Shown to the agent with each denial, so say what to do instead."""
    bound: BoundRules
    """The rules."""
    tests: list[BoundTest] = []
    """Calls and their verdicts under this bound alone, which `barry bag check` checks."""


class DeclaredStore(Section):
    scope: Literal["identity", "machine"] = "identity"
    """Whether each identity has a database of its own, or all share one."""
    migrations: str | None = None
    """A folder of `.sql` files, applied in the order of their numbers."""


class BagFile(Section):
    """A bundle of tools, traits and bounds that identities can pack."""

    name: Name
    """Its tools' namespace, and the prefix of its traits and bounds."""
    description: str = ""
    """What the bag is for."""
    version: str | None = None
    """Shown by `barry bag list`."""
    bags: list[Name] = []
    """Bags that are packed with this one, and granted by its automatic trait."""
    requires: list[Name] = []
    """Bags that must be installed. They lend their constants and bounds, and are not packed."""
    secrets: list[SecretName] = []
    """The only secrets that the bag's processes get, from the identity that packs it."""
    optional_secrets: list[SecretName] = []
    """Secrets that it gets too if the identity has them, and can do without."""
    stores: dict[Name, DeclaredStore] = {}
    """The bag's SQLite databases. Call the main one `default`."""
    constants: dict[Name, Any] = {}
    """Named values. `{constant: name}` or `{constant: bag:name}` stands for one anywhere in the file."""
    traits: dict[Reference, DeclaredTrait] = {}
    """Named grants. One named after the bag, or `read`, replaces that automatic trait."""
    bounds: dict[Reference, DeclaredBound] = {}
    """Named restrictions."""
    enforce: list[Reference] = []
    """Bounds on every session of an identity that packs this bag."""
    tools: str | None = None
    """The Python file, in the bag's folder, that holds its tools."""
    host: Literal["identity", "session"] = "identity"
    """Whether its tools' processes and servers are shared by an identity's sessions, or each session has its own."""
    timeout: Annotated[int, Meta(ge=1, le=86400)] = 600
    """The seconds that a call to one of its tools may take."""
    dependencies: list[str] = []
    """Python packages, which `barry install` builds into an environment of the bag's own."""
    mcp: dict[Name, ServerEntry] = {}
    """Upstream MCP servers. Their tools take this bag's namespace."""
    hooks: list[HookEntry] = []
    """Programs that run around sessions and calls. A hook can deny, and never grant."""
    services: dict[Name, ServiceEntry] = {}
    """Programs that Barry keeps running while the bag is packed."""
    jobs: dict[Kebab, JobEntry] = {}
    """Work that Barry runs for a schedule, an action or the owner."""
    schedules: dict[Name, ScheduleEntry] = {}
    """Actions on triggers, which are live while the bag is packed."""

    def __post_init__(self) -> None:
        for name, origin in secrets_in(text for server in self.mcp.values() for text in server.settings()).items():
            if name not in self.secrets:
                raise ManifestError(origin, f"list `{name}` under the bag's `secrets`, so that its users see it.")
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
    value = node.value.get(Located(key, "")) if isinstance(node.value, dict) else None
    return value or Node(None, node.origin)


def _names(node: Node) -> list[str]:
    return [item.spelled for item in node.value] if isinstance(node.value, list) else []


def with_constants(root: Node, other_bag: Callable[[Located], Node]) -> Node:
    """Replace each `{constant: name}` with its value, whose entries keep the origin of their definition."""
    remaining = _MAX_VALUES
    expanded: dict[tuple[str, str, int], tuple[Node, int]] = {}  # cached, to refuse exponential growth quickly

    def spend(values: int, node: Node, depth: int) -> None:
        nonlocal remaining
        remaining -= values
        if depth > MAX_DEPTH or remaining < 0:
            raise ManifestError(node.origin, "constants refer to each other in a circle, or expand too far.")

    def expand(node: Node, bag: Node, depth: int) -> Node:
        spend(1, node, depth)
        if isinstance(node.value, list):
            return Node([expand(item, bag, depth + 1) for item in node.value], node.origin)
        if not isinstance(node.value, dict):
            return node
        if "constant" not in node.value:
            return Node({key: expand(value, bag, depth + 1) for key, value in node.value.items()}, node.origin)
        if extra := [key for key in node.value if key != "constant"]:
            raise ManifestError(extra[0].origin, f"a constant reference takes no other key; remove `{extra[0]}`.")
        definition, owner = _look_up(child(node, "constant"), bag, other_bag)
        if (key := (owner.origin, child(node, "constant").spelled, depth)) in expanded:
            value, size = expanded[key]
            spend(size, node, depth)
        else:
            before, value = remaining, expand(definition, owner, depth + 1)
            expanded[key] = value, before - remaining
        # An error about the shape of a list or mapping should point at the reference, and not at the definition.
        return value._replace(origin=node.origin) if isinstance(value.value, dict | list) else value

    return expand(root, root, 0)


def _look_up(reference: Node, bag: Node, other_bag: Callable[[Located], Node]) -> tuple[Node, Node]:
    owner, _, name = reference.spelled.rpartition(":")
    if owner and owner != child(bag, "name").spelled:
        if owner not in _names(child(bag, "bags")) + _names(child(bag, "requires")):
            raise ManifestError(reference.origin, f"to use a constant of `{owner}`, list it under `requires`.")
        bag = other_bag(Located(owner, reference.origin))
    constants = child(bag, "constants")
    defined = constants.value if isinstance(constants.value, dict) else {}
    if name not in defined:
        raise ManifestError(reference.origin, f"there is no constant `{reference.spelled}`.{suggest(name, defined)}")
    return child(constants, name), bag
