"""`identity.yaml`, as one file says it. `inheritance` layers such files into an identity."""

import os.path
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from msgspec import UNSET, Meta, UnsetType, field

from barry.manifests.bounds import NAME, BoundRules, BoundTest, Name, Reference, TraitFields
from barry.manifests.convert import Section, matching
from barry.manifests.reader import ManifestError, origin_of
from barry.wording import listed
from protocol.policy import Visibility

FILE_NAMES = ("identity.yaml", "barry.yaml")
BASE = "base"
RESERVED = (BASE, "barry")

T = TypeVar("T")
One = Meta(min_length=1, max_length=1)
SecretName = Annotated[str, matching("[A-Z][A-Z0-9_]*", "capitals, digits and underscores, a capital first")]
VaultName = Annotated[str, matching("[A-Za-z0-9][A-Za-z0-9-]*", "letters, digits and dashes, not a dash first")]
BagName = Annotated[str, matching(NAME, "a bag's own name; an extension goes under its parent's `extensions`")]

_SOURCE_KEYS = {  # source: (required, optional)
    "vault": ({"item", "field"}, set[str]()),
    "keychain": ({"item"}, {"account"}),
    ".env": (set[str](), {"key"}),
}


class SecretReference(Section, rename={"source": "in"}):
    source: Literal["vault", ".env", "keychain"]
    item: str | None = None
    field: Literal["username", "password", "notes", "uri"] | None = None
    account: str | None = None
    key: SecretName | None = None

    def __post_init__(self) -> None:
        required, optional = _SOURCE_KEYS[self.source]
        given = {key: value for key in ("item", "field", "account", "key") if (value := getattr(self, key))}
        for key in given.keys() - required - optional:
            raise ManifestError(origin_of(given[key]), f"a secret in `{self.source}` takes no `{key}`; remove it.")
        if missing := required - given.keys():
            raise ValueError(f"needs {listed(sorted(missing))}, as it is in `{self.source}`")


class StoreOptions(Section):
    engine: Literal["sqlite"] | None = None
    filepath: str | None = None
    url: str | None = None
    app_url: str | None = None

    def __post_init__(self) -> None:
        if self.filepath and self.url:
            raise ValueError("takes `filepath` or `url`, not both")
        if self.filepath and not os.path.isabs(self.filepath):
            raise ManifestError(origin_of(self.filepath), "`filepath` must be an absolute path.")


class BagSettings(Section):
    extensions: list[Name] = []
    store: StoreOptions | None = None
    stores: dict[Name, StoreOptions] = {}
    tools: list[dict[str, Visibility]] | dict[str, Visibility] = []

    def __post_init__(self) -> None:
        if self.store and self.stores:
            raise ValueError("takes `store` or `stores`, not both")

    def visibility(self) -> dict[str, Visibility]:
        entries = self.tools if isinstance(self.tools, list) else [self.tools]
        return {name: level for entry in entries for name, level in entry.items()}


class TraitEntry(TraitFields):
    """Defines a trait if it has a description, and otherwise only says whether one is optional."""

    optional: bool = False
    description: str | None = None

    def __post_init__(self) -> None:
        _check_definition(self, TraitFields())


class BoundEntry(BoundRules):
    """Defines a bound if it has a description, and otherwise only says whether one is optional."""

    rejected: ClassVar[Mapping[str, str]] = {
        "bound": "in an identity, a bound's rules sit directly beside `description`; remove `bound:`."
    }
    optional: bool = False
    description: str | None = None
    tests: list[BoundTest] = []

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_definition(self, BoundRules())


def _check_definition(entry: TraitEntry | BoundEntry, blank: Section) -> None:
    defines = any(getattr(entry, name) != getattr(blank, name) for name in blank.__struct_fields__)
    if defines and not entry.description:
        raise ValueError("is a definition, so it needs `description`")


class Adapter(Section):
    default: bool | None = None
    model: str | None = None
    mode: Literal["hosted", "instrumented", "guest"] | None = None
    endpoint: str | None = None


class Notifier(Section):
    tool: str | None = None
    target: str | UnsetType = UNSET


class GitHub(Section, rename="camel"):
    installation_id: Annotated[int, Meta(ge=1, le=2**53 - 1)]


_DECLARE_SECRETS = "is retired; declare each variable under `secrets`, as in `NAME: {in: .env}`."


class IdentityFile(Section):
    rejected: ClassVar[Mapping[str, str]] = {key: f"`{key}` {_DECLARE_SECRETS}" for key in ("env", "env_file")}

    id: Annotated[int, Meta(ge=1, le=2**53 - 1)] | None = None
    name: Name | None = None
    display_name: str | None = field(default=None, name="displayName")
    inherits: Name | None = None
    aliases: list[Name] = []
    bags: list[BagName | Annotated[dict[BagName, BagSettings], One]] = []
    traits: list[Reference | Annotated[dict[Reference, TraitEntry], One]] = []
    bounds: list[Reference | Annotated[dict[Reference, BoundEntry], One]] = []
    adapters: dict[str, Adapter] = {}
    secrets: dict[SecretName, SecretReference] = {}
    vault: VaultName | None = None
    tool_discovery: Literal["provider", "barry"] | None = None
    bag_grant: str | None = None
    status_notify: Notifier | None = None
    ui: str | None = None
    github: GitHub | None = None

    # Retired, and still read. `legacy` says what each means today.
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
