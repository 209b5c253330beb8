"""Messages for `policy.gate`, which authorizes calls to a harness's own tools and holds those that need approval."""

from typing import Any

from barry.protocol.actions import Json
from barry.protocol.messages import Request
from barry.protocol.policy import Call, Decision, ProgramStart, Value

ADDRESS = "policy.gate"
APPROVAL_SECONDS = 120


class ProgramQuestion(Value, tag="question"):
    """The program watcher's question. It comes on the session's `watcher` socket, and not on the bus."""

    cwd: str
    argv: tuple[str, ...]
    caller: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]

    @property
    def call(self) -> Call:
        return Call(cwd=self.cwd, program=ProgramStart(self.argv, self.caller, self.variables))


class RefusedProgram(Value, tag="refused"):
    """From the watcher too, for the audit: it has stopped a git command that would change these protected paths."""

    argv: tuple[str, ...]
    paths: tuple[str, ...]
    reason: str


class Waiting(Value):
    id: str
    time: str
    session: str
    tool: str
    subject: str
    reason: str
    identity: str
    workspace: str
    cwd: str
    arguments: dict[str, Any]
    text: str
    """The identity, the project, the tool and every argument, with hidden characters spelled out. Show all of it."""
    rules: list[str]
    """The rules that ask about the call. An approval for the session covers them all."""


class AwaitApproval(Request[Decision], tag="gate.await_approval"):
    """Turns an `ask` into an `allow` or a `deny`."""

    timeout = APPROVAL_SECONDS + 5
    session: str
    waiting: Waiting | None
    """None if the call is too large to show."""
    decision: Decision
    is_unattended: bool = False
    """If so, the call waits only while a console or a device is there to answer."""


class AuthorizeCall(Request[Decision], tag="gate.authorize_call"):
    """Authorizes something that a session has asked of another actor, such as starting a run."""

    timeout = APPROVAL_SECONDS + 10
    session: str
    label: str
    call: Call
    arguments: Json
    approved: bool
    """Whether any `ask` has been answered already."""


class RecordSetAside(Request[None], tag="gate.record_set_aside"):
    """From a keeper, for the audit: a protected file has appeared in its session."""

    session: str
    path: str
    outcome: str


class WithdrawCall(Request[None], tag="gate.withdraw_call"):
    """Ends the wait for approval of a call whose caller has gone."""

    timeout = 1
    id: str


class ListWaiting(Request[list[Waiting]], tag="gate.list_waiting"):
    """The oldest first, as many as fit in one answer.

    From a token with the `approve` scope, it also says that someone stands by to answer.
    """

    open_to = frozenset({"owner", "read", "approve"})


class Approve(Request[Waiting], tag="gate.approve"):
    open_to = frozenset({"owner", "approve"})
    id: str
    allow: bool
    for_session: bool = False
