"""Messages for `sessions.api`, which keeps the record of every session."""

from typing import Annotated, Literal

from msgspec import Meta

from protocol.messages import OWNER_OR_SESSION, Event, Request
from protocol.policy import Instruction, Policy, Value
from protocol.resolver import Resolved, Selection

ADDRESS = "sessions.api"


class Outcome(Value):
    status: Literal["succeeded", "failed"]
    error: str | None = None

    @classmethod
    def of_exit(cls, status: int) -> "Outcome":
        return cls("failed", f"it ended with status {status}") if status else cls("succeeded")


class Session(Value):
    id: str
    identity: str
    harness: str
    mode: str
    workspace: str
    title: str | None
    traits: list[str]
    bounds: list[str]
    status: str
    error: str | None
    started: str
    ended: str | None
    parent: str | None
    commits: dict[str, str]
    """The commit of each bag that came from git."""


class LiveSession(Value):
    """What an enforcement point needs in order to serve a session."""

    id: str
    harness: str
    mode: str
    interactive: bool
    """Whether a person sits at the harness's own interface."""
    token_hash: str
    policy: Policy


class Opened(Value):
    token: str
    resolved: Resolved
    secrets: dict[str, str]
    """The identity's, less those that a bound withholds."""
    endpoint: str | None


class OpenSession(Request[Opened], tag="sessions.open"):
    """Sent by a keeper that is listening already. One that a session sends opens a child of that session."""

    to = ADDRESS
    open_to = OWNER_OR_SESSION
    timeout = 120
    id: str
    selection: Selection
    harness: str
    mode: str
    interactive: bool
    title: str | None = None
    endpoint: str | None = None
    sandboxed: bool = False
    """The keeper's promise to run nothing of the session's outside a sandbox."""


class ListSessions(Request[list[Session]], tag="sessions.list"):
    """A session is told only of itself and its descendants."""

    to = ADDRESS
    open_to = OWNER_OR_SESSION | {"read"}
    identity: str | None = None
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 1000


class ListInstructions(Request[list[Instruction]], tag="sessions.instructions"):
    """Those that the asking session started with."""

    to = ADDRESS
    open_to = frozenset({"session"})


class ListLiveSessions(Request[list[str]], tag="sessions.list_live"):
    to = ADDRESS


class FindLiveSession(Request[LiveSession | None], tag="sessions.find_live"):
    to = ADDRESS
    id: str


class FindTokenHolder(Request[str | None], tag="sessions.find_token_holder"):
    to = ADDRESS
    token: str


class SessionStarted(Event, tag="sessions.started"):
    topic = "sessions"
    id: str
