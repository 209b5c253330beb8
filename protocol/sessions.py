"""Messages for `sessions.api`, which keeps the record of every session."""

from typing import Literal

from protocol.messages import Event, Request
from protocol.policy import Policy, Value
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


class OpenSession(Request[Opened], tag="sessions.open"):
    """Sent by a keeper that is listening already."""

    to = ADDRESS
    timeout = 60
    id: str
    selection: Selection
    harness: str
    mode: str
    interactive: bool
    title: str | None = None


class ListSessions(Request[list[Session]], tag="sessions.list"):
    to = ADDRESS
    identity: str | None = None
    limit: int = 1000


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
