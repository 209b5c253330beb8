"""Messages for `identities.identities`, the only writer of identity files and of the registry."""

from typing import Any, Literal

from barry.protocol.messages import OWNER_OR_SESSION, Event, Message, Request
from barry.protocol.policy import Value

ADDRESS = "identities.identities"


class IdentityInfo(Value, kw_only=True):
    name: str
    path: str
    selected: bool = False
    problem: str | None = None
    """Why the identity can't be used, or None if it can."""
    display_name: str = ""
    id: int = 0
    inherits: list[str] = []
    aliases: list[str] = []
    bags: list[str] = []
    traits: list[str] = []
    optional_traits: list[str] = []
    bounds: list[str] = []
    optional_bounds: list[str] = []
    harness: str | None = None
    adapters: dict[str, dict[str, Any]] = {}
    secrets: dict[str, dict[str, Any]] = {}
    vault: str | None = None
    tool_discovery: str = "barry"
    bag_grant: str = "session"
    status_notify: dict[str, Any] | None = None
    ui: str | None = None
    github: dict[str, Any] | None = None
    outdated: bool = False
    """Whether the identity's own file has retired keys."""
    warnings: list[str] = []


class ChosenIdentity(Value):
    name: str
    why: str
    unconfirmed: list[str] = []
    """Bounds of the usual identity that a repository's choice would drop. The user must confirm these first."""
    unconfirmed_secrets: list[str] = []
    """Secrets and logins that the choice would gain over the usual identity, which need confirming too."""


class ChooseIdentity(Request[ChosenIdentity], tag="identities.choose"):
    open_to = OWNER_OR_SESSION
    timeout = 60
    name: str | None
    workspace: str


class ConfirmChoice(Request[None], tag="identities.confirm_choice"):
    workspace: str
    chosen: ChosenIdentity


class Allowance(Value, omit_defaults=True):
    """One thing that the owner has opened with `barry allow`."""

    kind: Literal["write", "socket", "secret"]
    value: str
    repository: str | None
    """The main checkout, or a folder that is in no repository. None stands for everywhere."""
    hosts: tuple[str, ...] = ()
    """For a secret. With none, programs get its real value."""

    @property
    def where(self) -> str:
        return f"in {self.repository}" if self.repository else "everywhere"


class ChangeAllowances(Request[list[Allowance]], tag="identities.change_allowances"):
    workspace: str
    write: list[str]
    sockets: list[str]
    secrets: list[str]
    hosts: list[str]
    everywhere: bool = False
    remove: bool = False


class RepositoryPart(Value):
    """A file or a folder that a harness would load from a repository."""

    path: str
    """From the workspace."""
    kind: str
    harnesses: tuple[str, ...]
    commands: tuple[str, ...] = ()
    """The programs, plugins and servers that it names."""
    digest: str | None = None
    """Of what in it runs code. None if nothing does."""


class ChangeTrust(Request[str], tag="identities.change_trust"):
    """Records the owner's answer for the workspace's repository, and replies with that repository."""

    workspace: str
    answer: Literal["trust", "decline", "remove"]
    digests: list[str] = []
    """Those of the parts that the owner was shown."""


class ListAllowances(Request[list[Allowance]], tag="identities.list_allowances"):
    workspace: str | None
    """None lists those of every repository."""


class ListIdentities(Request[list[IdentityInfo]], tag="identities.list"):
    open_to = OWNER_OR_SESSION
    timeout = 60


class ShowIdentity(Request[IdentityInfo], tag="identities.show"):
    open_to = OWNER_OR_SESSION
    timeout = 60
    name: str


class CreateIdentity(Request[IdentityInfo], tag="identities.create"):
    title: str
    folder: str | None = None
    bounds: tuple[str, ...] = ()
    harness: str | None = None
    logins: tuple[str, ...] = ()


class AddIdentity(Request[IdentityInfo], tag="identities.add"):
    folder: str


class DeleteIdentity(Request[str], tag="identities.delete"):
    """Answered with the folder that the identity's files are now in."""

    name: str


class UseIdentity(Request[IdentityInfo], tag="identities.use"):
    name: str


class AddEntry(Message, tag="add_entry"):
    """Adds a name to `bags`, `bounds` or `aliases`, or makes an optional one required."""

    key: str
    name: str


class RemoveEntry(Message, tag="remove_entry"):
    key: str
    name: str


class SetKeys(Message, tag="set_keys"):
    """Sets keys of `status_notify` or `github`."""

    key: str
    values: dict[str, str | int]


class SetAdapter(Message, tag="set_adapter"):
    harness: str
    values: dict[str, str | bool]


class AssignVault(Message, tag="assign_vault"):
    vault: str


class DeclareSecrets(Message, tag="declare_secrets"):
    """Declares secrets whose values are in the identity's `.env`."""

    names: list[str]
    bags_only: bool = False


class Modernise(Message, tag="modernise"):
    """Rewrites retired keys."""


Edit = AddEntry | RemoveEntry | SetKeys | SetAdapter | AssignVault | DeclareSecrets | Modernise


class EditIdentity(Request[IdentityInfo], tag="identities.edit"):
    timeout = 60
    name: str
    edit: Edit


class GitSource(Value):
    url: str
    ref: str | None
    subfolder: str
    commit: str
    signer: str | None = None
    """The key that must have signed each commit that the bag moves to."""


class BagInfo(Value, kw_only=True):
    name: str
    path: str
    shipped: bool = False
    problem: str | None = None
    description: str = ""
    version: str | None = None
    bags: list[str] = []
    requires: list[str] = []
    enforce: list[str] = []
    secrets: list[str] = []
    source: str | None = None
    commit: str | None = None
    dependencies: list[str] = []
    servers: list[str] = []
    hooks: list[str] = []
    services: list[str] = []
    stores: list[str] = []
    actions: list[str] = []
    jobs: list[str] = []
    schedules: list[str] = []
    skills: list[str] = []
    instructions: list[str] = []
    extensions: list[str] = []


class InstallBag(Request[BagInfo], tag="identities.install_bag"):
    timeout = 60
    folder: str
    name: str | None = None
    source: GitSource | None = None


class UninstallBag(Request[None], tag="identities.uninstall_bag"):
    timeout = 60
    name: str


class ListBags(Request[list[BagInfo]], tag="identities.list_bags"):
    open_to = OWNER_OR_SESSION
    timeout = 60


class BagChanged(Event, tag="identities.bag_changed"):
    """A bag was installed, updated, packed or unpacked."""

    topic = "bags"
    bag: str
