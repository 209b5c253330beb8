"""Messages for `audit.log`, and the record that enforcement points append to its spool."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import Meta

from barry.protocol.messages import Request
from barry.protocol.policy import Call, Value, Verdict

ADDRESS = "audit.log"


def timestamp(seconds: float) -> str:
    """A time in the one form that Barry shows: ISO 8601, in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


RecordedVerdict = Literal[Verdict, "warn"]


class Record(Value):
    """One line of a spool file. A later build must still read it, so new fields need defaults."""

    time: float
    session: str
    workspace: str
    point: str
    tool: str
    subject: str
    verdict: RecordedVerdict
    reason: str
    bounds: list[str]
    call: Call | None
    """None where there is nothing to replay, as with a person's answer to an `ask`."""
    identity: str = ""
    cwd: str | None = None
    arguments: dict[str, Any] | None = None
    """This and `cwd` are kept for a call that needs approval, and for the answer to it. `subject` is then whole."""


class AuditPage(Value):
    records: list[Record]
    cursor: int
    more: bool


class ReadAudit(Request[AuditPage], tag="audit.read"):
    """Records in order, from after `cursor`. It covers every decision answered before it was sent."""

    open_to = frozenset({"owner", "read"})
    timeout = 60
    cursor: int = 0
    session: str | None = None
    """A session's id, or a prefix of the id."""
    denied: bool = False
    since: float = 0
    with_calls: bool = False
    identity: str | None = None


class AuditEntry(Value):
    id: int
    time: str
    session: str
    identity: str
    point: str
    tool: str
    subject: str
    verdict: RecordedVerdict
    reason: str
    bounds: list[str]
    workspace: str


class ReadLatest(Request[list[AuditEntry]], tag="audit.latest"):
    """The latest decisions, newest first."""

    open_to = frozenset({"owner", "read"})
    timeout = 60
    session: str | None = None
    denied: bool = False
    before: Annotated[int, Meta(ge=0, le=2**62)] = 2**62
    after: Annotated[int, Meta(ge=0, le=2**62)] = 0
    """`before` and `after` are ids of decisions."""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    verdict: RecordedVerdict | None = None
    identity: str | None = None
    bound: str | None = None
    text: Annotated[str, Meta(max_length=1000)] | None = None
    """Part of the tool, the call or the reason. The case of ASCII letters doesn't matter."""
    since: float | None = None
    until: float | None = None


class Verification(Value):
    decisions: int
    """How many decisions are intact, counted from the start of the chain."""
    head: str
    """The hash of the last intact decision."""
    problem: str | None


class VerifyAudit(Request[Verification], tag="audit.verify"):
    timeout = 600
