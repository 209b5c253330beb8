"""The values that enforcement is made of: a `Policy`, a `Call`, and the `Decision` on it.

A session's `Policy` is stored as it is encoded here, so a field may be added, with a default, but never
renamed or removed.
"""

from typing import Literal, dataclass_transform

import msgspec

Verdict = Literal["allow", "ask", "deny"]
Access = Literal["read", "readwrite"]
FileAccess = Literal["read", "write", "mention"]
Visibility = Literal["enabled", "deferred", "disabled"]
Role = Literal["read", "write", "shell", "url"]
CallPart = Literal["tool", "server", "command", "read", "write", "url"]
HookEvent = Literal["session-start", "session-end", "before-tool", "after-tool"]

# A bound's rule lists, under the keys that users write. Each has a row in `RULE_KEYS`, in `manifests/bounds.py`.
Field = Literal[
    "deniedTools",
    "askTools",
    "deniedAccess",
    "files.deny",
    "files.denyWrite",
    "files.except",
    "files.exceptPublic",
    "files.exceptGitSettings",
    "files.writable",
    "shell.deny",
    "shell.ask",
    "shell.except",
    "shell.allow",
    "network.deny",
    "network.allow",
    "network.denyWrite",
    "secrets.deny",
    "secrets.standIn",
]

SELF_BOUND = "barry-self"
OTHER_IDENTITIES = "other-identities"
OF_THE_REPOSITORY = "repository:"
"""Starts the name of each bound of a `.barry-policy.yaml`."""
DEFAULT_BOUNDS = ("no-secrets", "safe-git", "workspace-only", "ask-irreversible")
"""Those of the identity that `barry init` makes."""
DEFAULT_LOGINS = ("gh", "git", "npm")
SANDBOXED_BAGS = ("bash", "files")
"""The shipped bags whose tools run in a session's sandbox, if it has one."""


@dataclass_transform(frozen_default=True)
class Value(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Immutable data inside a message."""


class Rule(Value):
    """One entry of a rule list."""

    text: str
    origin: str = ""
    """Where it is written, as `file:line`."""


class Bound(Value):
    """A named restriction. It judges each call alone, knowing nothing of other bounds."""

    name: str
    description: str = ""
    origin: str = ""
    rules: dict[Field, tuple[Rule, ...]] = {}
    """An allow-list that is present but empty allows nothing; an absent one restricts nothing."""
    sandbox: Literal["auto", "required", "off"] = "auto"
    spares_other_bags: bool = False
    """Only native tools and `SANDBOXED_BAGS` are judged. Set on a bound that stands in for a harness's sandbox."""
    trust: Literal["auto", "never"] = "auto"
    """With `never`, a session takes no repository for trusted, whatever `barry trust` was told."""
    summary: str = ""
    """What the agent is told of this bound as its session starts."""
    mode: Literal["enforce", "warn"] = "enforce"

    @property
    def opens_the_workspace(self) -> bool:
        """Whether `files.writable` lists the whole workspace, so that `barry allow --write` can add to it."""
        listed = (rule.text.removesuffix("**").rstrip("/") for rule in self.rules.get("files.writable", ()))
        return "${workspace}" in listed


class HarnessRule(Value):
    """A rule from a harness's own settings, translated by its adapter."""

    verdict: Verdict
    part: CallPart
    """What `regex` must match, whole. `server` is an upstream's tool, as `server/tool`; paths are absolute."""
    kinds: tuple[str, ...]
    """The kinds of tool that the rule applies to. A `server` rule needs none."""
    regex: str
    text: str
    """The rule as the harness's settings spell it."""


class HarnessRules(Value):
    """One list of a harness's rules. For each part of a call the last match decides. No list overrides another."""

    name: str
    origin: str
    rules: tuple[HarnessRule, ...]
    covers_native_tools: bool
    """False if the harness applies the list to its own tools itself."""
    can_ask: bool
    """False in a session with no interface, where a harness refuses what its rules would ask about."""


class HarnessLimits(Value):
    """What a harness's own settings add to a session's policy. They only take away, so any keeper may send them."""

    rules: tuple[HarnessRules, ...] = ()
    bounds: tuple[Bound, ...] = ()


class Grant(Value):
    """A trait's permission to use the tools of one namespace."""

    namespace: str
    access: Access
    trait: str


class BagStore(Value):
    name: str
    scope: Literal["machine", "identity"]
    path: str
    migrations: str | None


class ToolHints(Value):
    """A bag's corrections to what an upstream server says about one of its tools."""

    access: Literal["read", "write"] | None = None
    roles: dict[str, Role] | None = None


class OAuthClient(Value):
    """A client that the user has registered with an authorization server."""

    client_id: str
    client_secret: str | None = None
    issuer: str | None = None
    scopes: tuple[str, ...] | None = None
    redirect_uri: str | None = None


class UpstreamServer(Value, kw_only=True):
    """An upstream server. Its placeholders are filled only as it starts, so no secret is stored here."""

    name: str
    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    oauth: bool = False
    secrets: tuple[str, ...] = ()
    tools: dict[str, ToolHints] = {}
    aliases: tuple[str, ...] = ()
    cwd: str | None = None
    disabled_tools: tuple[str, ...] = ()
    enabled_tools: tuple[str, ...] | None = None
    oauth_client: OAuthClient | None = None
    host: Literal["identity", "session"] | None = None


class Hook(Value):
    event: HookEvent
    run: str
    tools: tuple[str, ...]
    timeout: int
    origin: str


class Instruction(Value):
    name: str
    description: str
    always: bool
    body: str
    bag: str | None


class SlashCommand(Value):
    description: str
    hint: str | None = None


class ActionEntry(Value):
    """An action, as far as a session's prompt and its harness's menu need it."""

    name: str
    """Prefixed with its bag's name only if another bag has an action of the same name."""
    description: str
    slash_command: SlashCommand | None = None


class PackedBag(Value):
    """A bag on the session's identity, as far as serving its tools needs it."""

    name: str
    namespace: str
    """Its own name, or its parent's if it is an extension."""
    folder: str
    tools_file: str | None = None
    host: Literal["identity", "session"] = "identity"
    visibility: dict[str, Visibility] = {}
    secrets: tuple[str, ...] = ()
    optional_secrets: tuple[str, ...] = ()
    """The entries of `secrets` that the bag can do without."""
    stores: tuple[BagStore, ...] = ()
    commit: str | None = None
    environment: str | None = None
    """The folder of its own Python environment, if it has dependencies."""
    timeout: int = 600
    servers: tuple[UpstreamServer, ...] = ()
    hooks: tuple[Hook, ...] = ()
    services: dict[str, str] = {}

    @property
    def has_tools(self) -> bool:
        return bool(self.tools_file or self.servers)


class Trust(Value):
    """How the workspace's repository stands with `barry trust`."""

    state: Literal["unasked", "declined", "changed", "forbidden", "trusted"] = "unasked"
    """`changed`: code has changed since it was trusted. `forbidden`: a bound has `trust: never`."""
    causes: tuple[str, ...] = ()
    """The paths that have changed, or the bounds that forbid trust."""
    answers_prompts: bool = False
    """Whether a hook of the repository can answer the harness's own prompts, which then can't carry Barry's."""

    @property
    def is_given(self) -> bool:
        return self.state == "trusted"


class Limit(Value):
    usd: float | None = None
    tokens: int | None = None

    @property
    def is_set(self) -> bool:
        return self.usd is not None or self.tokens is not None


class Budget(Value):
    account: str
    """All that is spent under one account adds up: a run's, a session's, or with `DAILY_ACCOUNT` an identity's."""
    name: str
    limit: Limit


DAILY_ACCOUNT = "day/"


class WorktreeRecipe(Value):
    copy: tuple[str, ...] = ()
    setup: str | None = None


class GitIdentity(Value):
    name: str | None = None
    email: str | None = None
    signing_key: str | None = None
    ssh_key: str | None = None


class Policy(Value, kw_only=True):
    """All that one session may do. It is resolved once and never changes."""

    workspace: str
    user_home: str
    identity: str = "base"
    identity_id: int = 0
    traits: tuple[str, ...] = ()
    grants: tuple[Grant, ...] = ()
    bounds: tuple[Bound, ...] = ()
    bags: tuple[PackedBag, ...] = ()
    places: dict[str, tuple[str, ...]] = {}
    """The folders that each `${name}` in a file pattern stands for, `${workspace}` aside."""
    sandboxed: bool = False
    landlocked: bool = False
    """Whether Landlock holds some file rules, for want of a sandbox. The guards don't count on it."""
    tool_discovery: str = "barry"
    instructions: tuple[Instruction, ...] = ()
    skills: dict[str, str] = {}
    """Each mounted skill's folder."""
    actions: tuple[ActionEntry, ...] = ()
    run: str | None = None
    """The run that the session works for. Nobody attends such a session."""
    task: str | None = None
    """For that run's agent: the task that it can complete."""
    harness_rules: tuple[HarnessRules, ...] = ()
    watched: bool = False
    """Whether the program watcher judges each program that the session starts."""
    allows_watcher: bool = True
    """False if the identity has switched the program watcher off."""
    checkpoints: bool = False
    """Whether the session's keeper takes checkpoints."""
    attended: bool = True
    """False if nobody is there to ask, as with `barry exec` in a script. Barry then denies what it would ask."""
    started: float = 0
    """When the session started, in seconds since 1970. A repository that is older isn't a scratch one."""
    sockets: tuple[str, ...] = ()
    """The outside programs' sockets that `barry allow --socket` lets into the sandbox."""
    trust: Trust = Trust()
    bag_secrets: tuple[str, ...] = ()
    """The identity's secrets that only bags get, and the session's environment doesn't."""
    secret_hosts: dict[str, tuple[str, ...]] = {}
    """By a secret's name, the hosts that the owner has given for it."""
    revealed: tuple[str, ...] = ()
    """The names of the secrets that programs get for real."""
    logins: tuple[str, ...] = ()
    """The user's stored logins that the proxy may use."""
    session_folder: str = ""
    """Set once the session is live."""
    warning_bounds: tuple[Bound, ...] = ()
    """Those with `mode: warn`. They are not in `bounds`, so nothing enforces them."""
    git: GitIdentity = GitIdentity()
    variables: dict[str, str] = {}
    budgets: tuple[Budget, ...] = ()
    is_rehearsal: bool = False
    """Whether all that would leave the machine is held back."""

    @property
    def gives_stand_ins(self) -> bool:
        return any("secrets.standIn" in bound.rules for bound in self.bounds)

    @property
    def is_confined(self) -> bool:
        """Whether the kernel holds any file rule, by a sandbox or by Landlock alone."""
        return self.sandboxed or self.landlocked


class Tool(Value):
    """A tool, as the tool filter sees it."""

    name: str
    namespace: str | None = None
    """None for a harness's own tool, which needs no grant."""
    access: Literal["read", "write", "varies", "unknown"] = "write"
    """`varies`: judged by what each call does. `unknown`: a harness's tool that Barry can't interpret."""
    kinds: tuple[str, ...] = ()
    """The portable names that it also answers to, such as `Bash` for any shell."""
    server_names: tuple[str, ...] = ()
    """For an upstream's tool: the names by which a harness's own rules may know its server."""


class NameFilter(Value):
    """Narrows a walk through a folder, as `grep --include` does. Each entry is a glob on one name."""

    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    skip_folders: tuple[str, ...] = ()
    tracked_only: bool = False
    """Whether the walk takes only the files that git tracks, as `git grep` does."""
    changed_only: bool = False
    """Whether it leaves out the files that are as git's index has them."""
    skips_ignored: bool = False
    """Whether it leaves out the files that git ignores."""


class FileUse(Value):
    """A path that a call touches."""

    path: str
    access: FileAccess
    """`mention`: a word that an unknown program may or may not open."""
    contents: NameFilter | None = None
    """Set when, if the path is a folder, the files beneath it are touched too."""
    follows_links: bool = False
    """Whether that walk reads through the links that it meets."""
    sets_inert_git_setting: bool = False
    """The path is a git configuration file, and the write changes only a setting that can't start a program."""


class NetworkUse(Value):
    """A host that a call connects to."""

    host: str | None
    """None when the destination can't be known beforehand; empty when it is given but makes no sense."""
    port: int | None = None
    writes: bool = False
    """Anything but GET, HEAD and OPTIONS: a push, an upload, a remote command."""
    spelled: str = ""
    """The part of the call to quote in a denial."""
    address: str | None = None
    """An IP address that the host's name resolved to."""
    method: str | None = None
    path: str | None = None
    """Of an HTTP request, without its query. None for a whole connection, or if it can't be known."""
    is_a_query: bool = False
    """It `writes`, since it posts data, but only to ask a GraphQL question."""

    @property
    def is_a_send(self) -> bool:
        """Whether it may change something beyond this machine."""
        return self.writes and not self.is_a_query


class ProgramStart(Value):
    """A program that the program watcher holds as it starts."""

    argv: tuple[str, ...]
    """The first word is the program's path."""
    caller: tuple[str, ...] = ()
    """The command line of the process that is starting it."""
    variables: tuple[tuple[str, str], ...] = ()
    """Of its environment, only what points git at a repository."""


class Call(Value, kw_only=True):
    """What an enforcement point saw, in terms that don't depend on the harness."""

    tool: Tool | None = None
    cwd: str | None = None
    """What relative paths start from; the workspace by default."""
    files: tuple[FileUse, ...] = ()
    commands: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    network: tuple[NetworkUse, ...] = ()
    program: ProgramStart | None = None
    """Such a call has nothing else but `cwd`, and only `shell.deny` and `shell.ask` apply to it."""


class Finding(Value):
    """One bound's objection to one part of a call."""

    verdict: Literal["ask", "deny"]
    bound: str
    rule: str
    """The list and its entry, such as `files.deny: *.pem`."""
    origin: str
    matched: str
    """A clause that quotes the part of the call and says what is wrong with it."""


class Decision(Value):
    verdict: Verdict
    reason: str
    findings: tuple[Finding, ...] = ()
    """Only the findings that have the decision's verdict."""
    warnings: tuple[Finding, ...] = ()
    """What the bounds with `mode: warn` would have stopped."""

    @property
    def bounds(self) -> list[str]:
        return sorted({finding.bound for finding in self.findings})
