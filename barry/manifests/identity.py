"""`identity.yaml`: the shape of one file. `inheritance.py` layers such files into an identity."""

import os.path
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, TypeVar
from urllib.parse import unquote

from msgspec import UNSET, Meta, UnsetType, field

from barry.manifests.amendments import Amendment
from barry.manifests.bounds import NAME, BoundRules, BoundTest, Name, Reference, TraitFields
from barry.manifests.convert import Section, if_wrong_shape, matching
from barry.manifests.harnesses import BUILT_IN
from barry.manifests.reader import ManifestError, origin_of
from barry.manifests.runs import BudgetEntry, Dollars, WorktreeEntry
from barry.policy.hosts import check_secret_host
from barry.policy.secrets.formats import LOGINS
from barry.protocol.policy import Visibility
from barry.wording import listed

FILE_NAMES = ("identity.yaml", "barry.yaml")
BASE = "base"
URL_WITH_PASSWORD = re.compile(r"\w+://[^/@]*:[^/]*@")
RESERVED = (BASE, "barry")

T = TypeVar("T")
_ONE_ENTRY = Meta(min_length=1, max_length=1)
SecretName = Annotated[str, matching("[A-Z][A-Z0-9_]*", "capitals, digits and underscores, a capital first")]
VaultName = Annotated[
    str,
    matching("[A-Za-z0-9][A-Za-z0-9-]*", "letters, digits and dashes, not a dash first"),
    if_wrong_shape("takes a vault's name, as in `vault: work`; the inline connection is retired"),
]
BagName = Annotated[str, matching(NAME, "a bag's own name; an extension goes under its parent's `extensions`")]

_SOURCE_KEYS = {  # source: (required, optional)
    "vault": ({"item", "field"}, set[str]()),
    "keychain": ({"item"}, {"account"}),
    ".env": (set[str](), {"key"}),
}


class SecretReference(Section, rename={"source": "in"}):
    source: Literal["vault", ".env", "keychain"]
    """Where the value is kept."""
    item: str | None = None
    """The item to read. Required for `vault` and `keychain`."""
    field: Literal["username", "password", "notes", "uri"] | None = None
    """The item's field. Required for `vault`, and taken only there."""
    account: str | None = None
    """The item's account, for `keychain`."""
    key: SecretName | None = None
    """For `.env`: the entry to read, if it has another name than the secret."""
    bags_only: bool = False
    """Only the bags that declare it get it, and the agent's environment doesn't."""
    hosts: list[str] = []
    """The agent gets a stand-in, which the proxy swaps for the value in requests to these hosts."""
    reveal: bool = False
    """The agent's programs get the real value, even under `secrets.standIn`."""

    def __post_init__(self) -> None:
        if self.hosts and self.reveal:
            raise ValueError("takes `hosts` or `reveal`, not both")
        for host in self.hosts:
            try:
                check_secret_host(host)
            except ValueError as error:
                raise ManifestError(origin_of(host), f"`{host}` is not valid in `hosts`: {error}.") from None
        required, optional = _SOURCE_KEYS[self.source]
        present = {key: value for key in ("item", "field", "account", "key") if (value := getattr(self, key))}
        for key in present.keys() - required - optional:
            raise ManifestError(origin_of(present[key]), f"a secret in `{self.source}` takes no `{key}`; remove it.")
        if missing := required - present.keys():
            raise ValueError(f"needs {listed(sorted(missing))}, as it is in `{self.source}`")


class StoreOptions(Section):
    engine: Literal["sqlite"] | None = None
    """The kind of database."""
    filepath: str | None = None
    """An absolute path. Not with `url`."""
    url: str | None = None
    """A `sqlite:` URL with an absolute path. Not with `filepath`."""
    app_url: str | None = None
    """The URL of an app for the store."""

    def __post_init__(self) -> None:
        if self.filepath and self.url:
            raise ValueError("takes `filepath` or `url`, not both")
        if self.filepath and not os.path.isabs(self.filepath):
            raise ManifestError(origin_of(self.filepath), "`filepath` must be an absolute path.")
        if self.url and not self.url.startswith("sqlite:/"):
            problem = "Barry's stores are SQLite, so `url` takes an absolute path, as in `sqlite:///srv/memory.db`."
            raise ManifestError(origin_of(self.url), problem)

    def path(self) -> str | None:
        if self.url:
            return "/" + unquote(self.url.removeprefix("sqlite:").partition("?")[0]).lstrip("/")
        return self.filepath and str(self.filepath)


class BagSettings(Section):
    extensions: list[Name] = []
    """Extensions to pack with the bag, by their short names."""
    store: StoreOptions | None = None
    """Options for the bag's default store. Not with `stores`."""
    stores: dict[Name, StoreOptions] = {}
    """Options for each of the bag's stores, by name."""
    tools: list[dict[str, Visibility]] | dict[str, Visibility] = []
    """Each tool's visibility, by name. `disabled` hides and refuses it."""

    def __post_init__(self) -> None:
        if self.store and self.stores:
            raise ValueError("takes `store` or `stores`, not both")

    def visibility(self) -> dict[str, Visibility]:
        entries = self.tools if isinstance(self.tools, list) else [self.tools]
        return {name: level for entry in entries for name, level in entry.items()}


class TraitEntry(TraitFields):
    """Defines a trait if it has a description, and otherwise only says whether one is optional."""

    optional: bool = False
    """Only for sessions that select it with `--traits`."""
    description: str | None = None
    """What the trait is for. With this, the entry defines a new trait."""

    def __post_init__(self) -> None:
        _check_definition(self, TraitFields(), "trait")


class BoundEntry(BoundRules):
    """Defines a bound if it has a description, and otherwise only says whether one is optional."""

    key_errors: ClassVar[Mapping[str, str]] = {
        "bound": "in an identity, a bound's rules sit directly beside `description`; remove `bound:`."
    }
    optional: bool = False
    """Only for sessions that select it with `--bound`. An inherited requirement stays."""
    description: str | None = None
    """Shown to the agent with each denial, so say what to do instead. With this, the entry defines a new bound."""
    tests: list[BoundTest] = []
    """Calls and their verdicts under this bound alone, which `barry doctor` checks."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_definition(self, BoundRules(), "bound")
        if self.tests and not self.description:
            raise ValueError("takes `tests` only where it is defined, beside `description`")


def _check_definition(entry: TraitEntry | BoundEntry, blank: Section, kind: str) -> None:
    defines = any(getattr(entry, name) != getattr(blank, name) for name in blank.__struct_fields__)
    if defines and not entry.description:
        raise ValueError(f"defines a {kind}, so it needs `description` and a name of its own")


class AdapterEntry(Section):
    default: bool | None = None
    """Use this harness when no flag picks one. At most one sets it."""
    model: str | None = None
    """The model that it runs, unless `--model` names another."""
    mode: Literal["hosted", "instrumented", "guest"] | None = None
    """How it is launched. The default is `instrumented`."""
    endpoint: str | None = None
    """The base URL, without `/v1`, of a model server that speaks its API."""
    profile: Literal["shared", "own"] | None = None
    """With `own`, the harness has a login, settings and history for this identity alone."""

    def __post_init__(self) -> None:
        if self.endpoint and URL_WITH_PASSWORD.match(self.endpoint):
            raise ValueError("has a password in `endpoint`; put the key in BARRY_ENDPOINT_KEY instead")


_OneLine = Annotated[str, matching(r"[^\x00-\x1f<>]+", "one line of text, without `<` or `>`")]
_SET_BY_BARRY = re.compile(
    r"BARRY_\w*|HOME|TMPDIR|CLAUDE_CONFIG_DIR|CODEX_HOME|PI_CODING_AGENT_DIR|GNUPGHOME|XDG_\w+_HOME"
)
_WITHOUT_PROFILES = ("antigravity", "cursor")


class GitEntry(Section):
    name: _OneLine | None = None
    """The author and committer of a session's commits."""
    email: _OneLine | None = None
    """Their address."""
    signing_key: _OneLine | None = None
    """Signs every commit: an OpenPGP key's id, or the path of an ssh public key."""
    ssh_key: _OneLine | None = None
    """The path of the key with which git logs in over ssh."""


class Notifier(Section):
    tool: str | None = None
    """The tool that delivers a notice. Without it, the section is ignored."""
    target: str | UnsetType = UNSET
    """Where notices go, such as a channel."""


class GitHub(Section, rename="camel"):
    installation_id: Annotated[int, Meta(ge=1, le=2**53 - 1)]
    """The number of the GitHub App's installation."""


_DECLARE_SECRETS = "is retired; declare each variable under `secrets`, as in `NAME: {in: .env}`."
_NEVER_A_VALUE = if_wrong_shape("takes a reference such as `{in: .env}`, and never the value itself")
_UI = ["btui", "web", "app", "raw", "none"]


class IdentityFile(Section):
    """One identity: its name, bags, traits, bounds and harnesses."""

    key_errors: ClassVar[Mapping[str, str]] = {key: f"`{key}` {_DECLARE_SECRETS}" for key in ("env", "env_file")}

    id: Annotated[int, Meta(ge=1, le=2**53 - 1)] | None = None
    """A number that stays when the name changes. By default, a hash of the name."""
    name: Name | None = None
    """What commands and other files call it, and its own command. By default, its folder's name."""
    display_name: str | None = field(default=None, name="displayName")
    """A name for people to read."""
    inherits: Name | None = None
    """The identity that it starts from, usually `base`."""
    aliases: list[Name] = []
    """More commands that run Barry as this identity."""
    bags: list[BagName | Annotated[dict[BagName, BagSettings], _ONE_ENTRY]] = []
    """The packed bags: each a name, or a name with settings."""
    traits: list[Reference | Annotated[dict[Reference, TraitEntry], _ONE_ENTRY]] = []
    """Grants of tools: each a name, a name with `optional: true`, or a definition."""
    bounds: list[Reference | Annotated[dict[Reference, BoundEntry], _ONE_ENTRY]] = []
    """Restrictions: each a name, a name with `optional: true`, or a definition."""
    amend: dict[Reference, Amendment] = {}
    """Exceptions to shipped bounds, by the bound's name."""
    adapters: dict[Annotated[str, Meta(examples=list(BUILT_IN))], AdapterEntry] = {}
    """Settings for each harness, by its id."""
    secrets: dict[SecretName, Annotated[SecretReference, _NEVER_A_VALUE]] = {}
    """References to credentials, by variable name. Never the values."""
    logins: list[Annotated[str, matching("|".join(LOGINS), f"one of {listed(LOGINS)}")]] | None = None
    """Your stored logins that a session may use, through stand-ins. A child's list replaces its parent's."""
    vault: VaultName | None = None
    """The name of the vault that holds its secrets. It is not inherited."""
    tool_discovery: Literal["provider", "barry"] | None = None
    """Who finds deferred tools: Barry, which is the default, or the harness's provider."""
    bag_grant: Annotated[str, Meta(examples=["session", "identity"])] | None = None
    """With `session`, the default, a session selects a bag's trait. With `identity`, packing a bag grants it."""
    checkpoints: bool | None = None
    """With `false`, Barry saves no copy of the workspace, and `barry undo` has nothing to put back."""
    program_watcher: bool | None = None
    """With `false`, shell rules apply only to the text of a call, and not to the programs that it goes on to start."""
    git: GitEntry = GitEntry()
    """Who a session is to git."""
    variables: dict[SecretName, Annotated[str, matching(r"[^\x00]*", "text")]] = {}
    """Plain settings for a session's environment. Not for secrets."""
    folders: list[
        Annotated[str, matching(r"~?/+[^/\x00*?][^\x00*?]*", "a folder's path, from `~/` or `/`, with no wildcard")]
    ] = []
    """Beneath these it is the identity, and other identities' sessions can't go there. It is not inherited."""
    worktree: WorktreeEntry | None = None
    """How to prepare each worktree that Barry makes, unless an action or a schedule says how."""
    budget: BudgetEntry | None = None
    """The most that each run, and each session without the harness's own interface, may spend."""
    usd_per_day: Dollars | None = None
    """The most that all of its runs together may spend in a day."""
    status_notify: Notifier | None = None
    """The tool that delivers status notices."""
    ui: Annotated[str, Meta(examples=_UI)] | None = None
    """The renderer, unless `--ui` or `BARRY_UI` names another."""
    github: GitHub | None = None
    """The GitHub App installation that it answers for."""

    # Retired, and still read. `legacy.py` says what each means today.
    bound: BoundRules | None = None
    scope: BoundRules | None = None
    blocks: Any = None
    default_harness: str | None = None
    default_coding_agent: str | None = None
    default_model: str | None = None
    default_model_provider: str | None = None
    allow_native_tools: bool | None = None


def entries(written: list[str | dict[str, T]], blank: T) -> list[tuple[str, T]]:
    """Both forms of a list entry, `name` and `name: {...}`, as pairs."""
    return [(entry, blank) if isinstance(entry, str) else next(iter(entry.items())) for entry in written]


def check_session_settings(file: IdentityFile) -> None:
    for name in filter(_SET_BY_BARRY.fullmatch, file.variables):
        raise ManifestError(origin_of(name), f"`{name}` can't be set here, since the policy depends on it.")
    for name in (it for it, value in file.variables.items() if re.search(rf"\$\{{?{it}\b", value)):
        raise ManifestError(origin_of(name), f"`${name}` would stay as it is, since variables aren't expanded here.")
    for harness in (it for it, entry in file.adapters.items() if entry.profile == "own"):
        if harness not in BUILT_IN or harness in _WITHOUT_PROFILES:
            raise ManifestError(origin_of(harness), f"Barry can't give `{harness}` a profile of its own.")
