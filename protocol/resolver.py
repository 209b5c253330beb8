"""Messages for `policy.resolver`, which turns a selection into a policy and answers questions about one."""

from ipaddress import ip_address
from typing import Any, Literal

from barry.protocol.messages import OWNER_OR_SESSION, Request
from barry.protocol.policy import Access, Bound, Decision, Grant, Limit, Policy, Value, Verdict, WorktreeRecipe

ADDRESS = "policy.resolver"

Mode = Literal["instrumented", "hosted", "guest"]


class Selection(Value, kw_only=True):
    identity: str
    workspace: str
    user_home: str
    traits: tuple[str, ...] = ()
    default_traits: bool = True
    bounds: tuple[str, ...] = ()
    edit_bag: str | None = None
    environment: dict[str, str] = {}
    """The user's values of the variables that move a place, from `place_variables`."""
    checkouts: tuple[str, ...] = ()
    """For a session in a worktree of its own: that worktree's top, and the top of the checkout that it came from."""


class Trait(Value):
    name: str
    description: str
    origin: str
    bag: str | None
    namespaces: tuple[str, ...] = ()
    access: Access = "read"
    includes: tuple[str, ...] = ()
    bounds: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    instructions: tuple[str, ...] = ()


class HarnessSettings(Value):
    model: str | None = None
    mode: Mode | None = None
    endpoint: str | None = None
    profile: str | None = None
    """The folder of the identity's own login and history."""


class ResolvedPolicy(Value):
    policy: Policy
    traits: list[Trait]
    bound_sources: dict[str, str]
    """What put each bound in force."""
    harness: str
    adapters: dict[str, HarnessSettings]
    ui: str | None
    warnings: list[str]
    dropped: str = ""
    """Set when a session opens: the limits that it lacks, and that the identity's last session in the workspace had."""
    worktree: WorktreeRecipe = WorktreeRecipe()
    worktrees_folder: str = ""
    budget: Limit = Limit()
    daily_budget: Limit = Limit()


class Resolve(Request[ResolvedPolicy], tag="resolver.resolve"):
    open_to = OWNER_OR_SESSION
    timeout = 60
    selection: Selection


Availability = Literal["active", "available", "not packed"]


class DefinitionList(Value):
    traits: list[tuple[Trait, Availability]]
    bounds: list[tuple[Bound, Availability]]
    warnings: list[str]


class ListDefinitions(Request[DefinitionList], tag="resolver.list_definitions"):
    """The traits and bounds of an identity, and of every installed bag."""

    open_to = OWNER_OR_SESSION
    timeout = 60
    identity: str


class Probe(Value):
    """A call to judge without running it. Exactly one of the fields other than `args` and `address` is set."""

    shell: str | None = None
    read: str | None = None
    write: str | None = None
    url: str | None = None
    tool: str | None = None
    args: dict[str, Any] = {}
    send: str | None = None
    """A URL to post or upload to."""
    address: str | None = None
    """With `url`: an IP address that its host leads to."""

    def __post_init__(self) -> None:
        if [self.shell, self.read, self.write, self.url, self.tool, self.send].count(None) != 5:
            raise ValueError("give exactly one of `shell`, `read`, `write`, `url` and `tool`")
        if self.address is not None:
            ip_address(self.address)


class CheckCalls(Request[list[Decision]], tag="resolver.check_calls"):
    open_to = OWNER_OR_SESSION
    timeout = 120
    selection: Selection
    probes: list[Probe]
    sandboxed: bool = False


class BoundInForce(Value):
    bound: Bound
    source: str


class PolicyOverview(Value):
    identity: str
    identities: list[str]
    harness: str
    traits: list[Trait]
    grants: tuple[Grant, ...]
    bounds: list[BoundInForce]
    warnings: list[str]
    problem: str | None = None
    """Why this identity has no policy."""


class ShowPolicy(Request[PolicyOverview], tag="resolver.show_policy"):
    """Asks for the policy of a session that selects nothing. With no `identity`, the usual identity is used."""

    open_to = frozenset({"owner", "read"})
    timeout = 60
    identity: str | None = None


class TryResult(Value):
    verdict: Verdict
    reason: str
    bounds: list[str]
    warnings: list[str]
    identity: str
    why: str
    workspace: str


class TryCall(Request[TryResult], tag="resolver.try_call"):
    """Judges a call as `barry policy check` does in `workspace`, by default `~`."""

    open_to = frozenset({"owner", "read"})
    timeout = 60
    kind: Literal["shell", "read", "write", "url"]
    text: str
    identity: str | None = None
    workspace: str | None = None
    environment: dict[str, str] | None = None
    """The variables that move a place such as `${tmp}`. By default, the daemon's own."""


class ChangedVerdict(Value):
    time: str
    session: str
    tool: str
    subject: str
    was: Verdict
    verdict: Verdict
    reason: str
    bounds: list[str]


class ReplayPage(Value):
    calls: int
    changes: list[ChangedVerdict]
    cursor: int | None
    """Where the next page starts, or None after the last."""


class Replay(Request[ReplayPage], tag="resolver.replay"):
    timeout = 120
    selection: Selection
    session: str | None = None
    since: float = 0
    cursor: int = 0


class CheckReport(Value):
    subject: str
    problems: list[str]
    warnings: list[str]
    tests: int
    tools_left_out: int = 0
    servers_not_reached: int = 0
    """The warnings name these, and the tools that are left out."""

    @property
    def is_sound(self) -> bool:
        return not (self.problems or self.tools_left_out or self.servers_not_reached)


class CheckBag(Request[CheckReport], tag="resolver.check_bag"):
    """`bag` is an installed bag's name, or an absolute path."""

    timeout = 120
    bag: str
    selection: Selection


class Outline(Value):
    """Everything in a bag that an update may change. `parts` has a summary of each part, by its kind and name."""

    parts: dict[str, dict[str, str]]
    bounds: dict[str, Bound]
    problems: list[str]


class OutlineBag(Request[Outline], tag="resolver.outline_bag"):
    """Outlines the version of an installed bag that is in `folder`, with what moving to that version would break."""

    timeout = 240
    bag: str
    folder: str
    selection: Selection


class CheckRepositoryPolicy(Request[CheckReport], tag="resolver.check_repository_policy"):
    open_to = OWNER_OR_SESSION
    timeout = 60
    selection: Selection


class CheckIdentity(Request[CheckReport], tag="resolver.check_identity"):
    timeout = 120
    selection: Selection
