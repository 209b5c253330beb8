"""Messages for `workflows.runtime`, which starts runs and sees them to their end."""

from typing import Annotated, Literal

from msgspec import Meta

from barry.protocol.actions import Action, Json
from barry.protocol.checkpoints import FileChange
from barry.protocol.messages import OWNER_OR_SESSION, Request
from barry.protocol.policy import Limit, Value
from barry.protocol.resolver import Selection

ADDRESS = "workflows.runtime"

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Source = Literal["barry", "warning", "stdout", "step", "stderr", "agent"]
"""`stdout` is that of the action's own program, and `step` that of one of its steps or checks."""
TaskOutcome = Literal["finished", "failed", "overdue", "interrupted", "unstarted", "hopeless", "cancelled"]
"""`unstarted`: nothing ran, as when the daemon was down. `hopeless`: the task failed, and must not be retried."""
Notify = Literal["failures", "always", "daily"]
UNFINISHED = ("queued", "running")

_READERS = OWNER_OR_SESSION | {"read"}
_SESSIONS = frozenset({"session"})


class Run(Value):
    id: str
    action: str
    status: Status
    attempts: int
    """The most that any of its steps has had."""
    output: Json | None
    error: str | None
    bag: str
    identity: str
    schedule: str | None
    slot: str | None
    session: str | None
    """The session of its latest agent. For an inline run, that is the caller's."""
    started_by: str | None
    """The session that started it."""
    workspace: str | None
    worktree: str | None
    worker: str | None
    """The worker that has, or had, its latest attempt."""
    created: str
    started: str | None
    ended: str | None
    branch: str | None
    changes: list[FileChange] | None
    """None until it has ended, and if it has no checkpoints."""
    pull_requests: list[str]
    tokens: int | None
    cost_usd: float | None
    """These two cover every attempt, and the runs that it started. None stands for unknown."""
    rehearsal: bool


class Line(Value):
    """Part of a run's history, or of what its processes print."""

    time: float
    source: Source
    text: str


class TaskResult(Value):
    how: TaskOutcome
    detail: str = ""
    """The output if the work finished, and otherwise the cause."""


class ListActions(Request[list[Action]], tag="runs.list_actions"):
    """The actions of an identity's bags, broken ones too. A session gets those of its own identity."""

    open_to = OWNER_OR_SESSION
    timeout = 60
    identity: str = ""
    query: str = ""
    """Keeps the best matches of this description."""
    name: str | None = None
    """Keeps only the action with this name, which must exist."""


class StartRun(Request[Run], tag="runs.start"):
    """If a session sends this, the run is that session's child, and is allowed no more than the session is."""

    open_to = OWNER_OR_SESSION
    timeout = 180
    action: str
    selection: Selection
    inputs: Json = "{}"
    harness: str | None = None
    model: str | None = None
    endpoint: str | None = None
    sandbox: Literal["auto", "require", "off"] = "auto"
    worktree: bool = False
    environment: dict[str, str] = {}
    """The owner's environment, for an agent to inherit. Only basics such as PATH are stored."""
    watched: bool = False
    """Whether a person follows it, and so needs no notice of a failure."""
    budget: Limit = Limit()


class BeginAction(Request[Run], tag="runs.begin"):
    """From `begin_action`. Unless the run is detached, the asking session carries out its prompts."""

    open_to = _SESSIONS
    timeout = 60
    action: str
    inputs: Json = "{}"
    detached: bool = False
    harness: str | None = None
    model: str | None = None


class Completion(Value):
    run: str
    is_inline: bool


class CompleteAction(Request[Completion], tag="runs.complete"):
    """From `complete_action`. Answers once the report is stored."""

    open_to = _SESSIONS
    timeout = 60
    run: str | None = None
    output: Json = "null"
    error: str | None = None


class RunStatus(Value):
    run: Run
    assignment: str | None = None
    """What the run waits for the asking session to do."""
    warnings: tuple[str, ...] = ()
    """Filled only for a session, since a session doesn't follow the log."""


class AwaitRun(Request[RunStatus], tag="runs.await"):
    """Answers when the run ends or has a prompt for the sender, or after 20 s. `run` is an id, or the start of one.

    In this request and the following ones, a session reaches only the runs that it started.
    """

    open_to = _READERS
    timeout = 40
    run: str


class RunPage(Value):
    runs: list[Run]
    cursor: int | None
    """Where the next page starts, or None after the last."""


class ListRuns(Request[RunPage], tag="runs.list"):
    """The newest first."""

    open_to = _READERS
    identity: str | None = None
    action: str | None = None
    schedule: str | None = None
    since: float = 0
    outputs: bool = True
    """With `false`, the rows lack `output` and `changes`."""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 1000
    cursor: Annotated[int, Meta(ge=0, le=2**62)] | None = None
    status: Status | None = None
    parent: str | None = None
    """Only the runs that this run has started."""


class LogPage(Value):
    run: Run
    lines: list[Line]
    cursor: int
    """Where the next page starts. An empty page is the end, for now."""


class ReadLog(Request[LogPage], tag="runs.read_log"):
    open_to = _READERS
    timeout = 40
    run: str
    cursor: Annotated[int, Meta(ge=0, le=2**62)] = 0
    wait: bool = False
    """Hold an empty page of an unfinished run back for a while, until there is more."""

    @classmethod
    def of_the_run_alone(cls, run: str) -> "ReadLog":
        """Its page has the run, and no lines."""
        return cls(run, 2**62)


class CancelRun(Request[Run], tag="runs.cancel"):
    """Answers once the run's processes are dead."""

    open_to = OWNER_OR_SESSION | {"steer"}
    timeout = 60
    run: str


class Slot(Value):
    run: str
    """Chosen and stored by the scheduler, so that sending a slot again starts nothing more."""
    schedule: str
    action: str
    identity: str
    time: float | None
    """None for `barry schedule run`."""
    overlap: Literal["skip", "queue"]
    event: Json | None = None
    rehearsal: bool = False


class StartSlots(Request[list[bool]], tag="runs.start_slots"):
    """Answers, for each slot, True if it has its run, or False if it is skipped because earlier runs are unfinished."""

    timeout = 60
    slots: list[Slot]


class SummariseRuns(Request[dict[str, Status]], tag="runs.summarise"):
    """The status of each of these runs that is still kept."""

    runs: list[str]


class WorktreeRecord(Value):
    top: str
    checkout: str
    identity: str
    ended: float | None
    """None while it is in use."""


class Worktrees(Value):
    made: list[WorktreeRecord]
    workspaces: list[str]
    """The workspaces in use, which may be inside the worktree of another run or session."""


class FindFoldersInUse(Request[list[str]], tag="runs.find_folders_in_use"):
    """Answers with those of the folders that the plan of an unfinished run names."""

    folders: list[str]


class ListWorktrees(Request[Worktrees], tag="runs.list_worktrees"):
    pass


class NotePrunedWorktree(Request[None], tag="runs.note_pruned_worktree"):
    """Adds `account` to the history of the run that had this worktree, if a run did."""

    top: str
    account: str
    is_gone: bool


class JournalEntry(Value):
    entry: int
    recorded: Json | None = None
    """An earlier attempt's result, to give in place of making the call."""


class OpenCall(Request[JournalEntry], tag="runs.open_call"):
    """Sent before an agent's call to a write tool is made."""

    run: str
    task: str
    tool: str
    arguments: Json
    relay: str
    """Identifies the MCP server since its last start. A call left open before a restart will never be closed."""


class CloseCall(Request[None], tag="runs.close_call"):
    timeout = 60
    run: str
    entry: int
    outcome: Literal["done", "failed", "unknown"]
    result: Json | None = None


class RecordSend(Request[None], tag="runs.record_send"):
    """Sent before a push, a publish or a writing request of a run's is let through."""

    run: str
    text: str


class Spent(Value):
    tokens: Annotated[int, Meta(ge=0, le=2**53)] = 0
    usd: Annotated[float, Meta(ge=0)] | None = 0.0
    """None if a price is unknown."""


class RecordSpending(Request[dict[str, Spent]], tag="runs.record_spending"):
    """A keeper's total so far. The answer has, by account, what all others have spent."""

    open_to = OWNER_OR_SESSION
    spender: str
    session: str
    run: str | None
    accounts: Annotated[list[str], Meta(max_length=1000)]
    spent: Spent | None
    """None only asks."""
