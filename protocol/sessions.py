"""Messages for `sessions.api`, which keeps the record of every session."""

from typing import Annotated, Literal

from msgspec import Meta

from barry.protocol.messages import OWNER_OR_SESSION, Event, Request
from barry.protocol.policy import HarnessLimits, Instruction, Limit, Policy, Value
from barry.protocol.resolver import Mode, ResolvedPolicy, Selection
from barry.protocol.transcript import TranscriptEntry, TranscriptEvent

ADDRESS = "sessions.api"
LONGEST_PROMPT = 4 << 20
LONGEST_TITLE = 500
LONGEST_CONVERSATION = 200

Title = Annotated[str, Meta(max_length=LONGEST_TITLE)]
_READERS = OWNER_OR_SESSION | {"read"}
_STEERERS = OWNER_OR_SESSION | {"steer"}


class Outcome(Value):
    status: Literal["succeeded", "failed", "stopped"]
    error: str | None = None

    @classmethod
    def of_exit(cls, status: int, stopped_by: str | None = None) -> "Outcome":
        if stopped_by:
            return cls("stopped", stopped_by)
        return cls("failed", f"it ended with status {status}") if status else cls("succeeded")


class Launch(Value, kw_only=True):
    """How a session runs. It is stored, for a resumed session to run the same way."""

    harness: str
    mode: Mode | Literal["mcp", "exec", "run", "tracked"]
    interactive: bool = False
    """Whether a person sits at the harness's own interface."""
    model: str | None = None
    endpoint: str | None = None
    sandbox: str = "auto"
    published: tuple[int, ...] = ()
    allow_unenforced: bool = False
    worktree: str | None = None
    """The top of the git worktree that Barry made for it."""
    budget: Limit = Limit()
    wrapped: str | None = None
    """For `barry wrap`: the harness's program, whose launcher has chosen its arguments and holds its streams."""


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
    model: str | None
    worktree: str | None
    conversation: str | None
    """The harness's own id for the conversation."""
    input_tokens: int | None
    output_tokens: int | None
    """None where the harness has reported none."""
    run: str | None
    activity: str | None = None
    """In a list, `working` or `idle` for a live session. None if it has no transcript to tell them apart by."""


class LiveSession(Value):
    """What an enforcement point needs in order to serve a session."""

    id: str
    harness: str
    mode: str
    interactive: bool
    token_hash: str
    policy: Policy
    selected_bounds: tuple[str, ...] = ()
    """The bounds that `--bound` added."""


class WatchedPrograms(Value):
    named: list[str] = []
    """Every spelling of each program that a shell rule names."""
    launchers: list[str] = []
    """The programs that may run another whose name is among their arguments."""


class OpenedSession(Value):
    token: str
    resolved: ResolvedPolicy
    secrets: dict[str, str]
    """The identity's secrets, less those that a bound withholds."""
    endpoint: str | None
    withheld: dict[str, str] = {}
    """The withheld secrets, to be masked in the transcript. A child's keeper, which an agent runs, gets none."""
    watched_programs: WatchedPrograms = WatchedPrograms()


class SessionGrant(Value):
    """The policy of a session or a run, resolved once. Its sandbox, its harness and its gate all get this value."""

    resolved: ResolvedPolicy
    starter: str | None
    """The session that started it, whose own policy it can't exceed."""


class ResolveSession(Request[SessionGrant], tag="sessions.resolve"):
    """The first step of a launch. If a session sends it, the answer is for a child of that session."""

    open_to = OWNER_OR_SESSION
    timeout = 70
    selection: Selection
    resumes: str | None = None
    """The id of the session that is to be resumed."""


class OpenSession(Request[OpenedSession], tag="sessions.open"):
    """Sent by a keeper that is listening already. If a session sends it, it opens a child of that session."""

    open_to = OWNER_OR_SESSION
    timeout = 120
    id: str
    selection: Selection
    granted: SessionGrant
    launch: Launch
    title: Title | None = None
    sandboxed: bool = False
    """The keeper's promise to run nothing of the session's outside a sandbox."""
    watched: bool = False
    """Likewise for the program watcher."""
    landlocked: bool = False
    resumes: bool = False
    attended: bool = True
    harness_limits: HarnessLimits = HarnessLimits()


class ListSessions(Request[list[Session]], tag="sessions.list"):
    """A session sees its descendants, and those sessions of its identity that had all of its own bounds."""

    open_to = _READERS
    identity: str | None = None
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 1000
    run: str | None = None


class FindSession(Request[Session], tag="sessions.find"):
    """Here and below, `session` is an id, the start of one, or a title."""

    open_to = _READERS
    session: str
    identity: str | None = None


class Resumable(Value):
    session: Session
    selection: Selection
    launch: Launch


class FindResumable(Request[Resumable], tag="sessions.find_resumable"):
    """A session may resume, rename, stop and prompt only itself and its descendants."""

    open_to = OWNER_OR_SESSION
    session: str
    identity: str | None = None


class RenameSession(Request[Session], tag="sessions.rename"):
    open_to = OWNER_OR_SESSION
    session: str
    title: Title


class StopSession(Request[Session], tag="sessions.stop"):
    """Answers once the session has ended."""

    open_to = _STEERERS
    timeout = 30
    session: str


class SendTurn(Request[None], tag="sessions.send_turn"):
    """For a live hosted session, which takes its turns in order."""

    open_to = _STEERERS
    session: str
    text: Annotated[str, Meta(min_length=1, max_length=LONGEST_PROMPT)]
    turn: str = ""


class InterruptTurn(Request[None], tag="sessions.interrupt_turn"):
    open_to = _STEERERS
    session: str


class Transcript(Value):
    session: Session
    entries: list[TranscriptEntry]
    cursor: int
    """Where the next page starts. An empty page is the end, for now."""


class Cost(Value):
    usd: float | None
    """None if a model's price is unknown, or the harness has reported no tokens."""


class ReadCost(Request[Cost], tag="sessions.read_cost"):
    open_to = frozenset({"owner", "read"})
    timeout = 40
    session: str


class ReadTranscript(Request[Transcript], tag="sessions.read_transcript"):
    open_to = _READERS
    timeout = 40
    session: str
    cursor: Annotated[int, Meta(ge=0, le=2**62)] = 0
    wait: bool = False
    """Hold an empty page of a live session back for a while, until there is more."""


class Match(Value):
    session: str
    title: str | None
    time: str
    excerpt: str


class SearchTranscripts(Request[list[Match]], tag="sessions.search"):
    """Searches what people asked and agents said, the best match first."""

    open_to = _READERS
    query: str
    limit: Annotated[int, Meta(ge=1, le=100)] = 10


class TrackSession(Request[Session], tag="sessions.track"):
    """Records a session that another tool started. Nothing is enforced on it."""

    timeout = 60
    selection: Selection
    harness: str
    conversation: Annotated[str, Meta(max_length=LONGEST_CONVERSATION)] | None = None
    title: Title | None = None
    events: tuple[TranscriptEvent, ...] = ()
    ended: bool = False


class DeleteSession(Request[None], tag="sessions.delete"):
    """Deletes an ended session's record and transcript."""

    timeout = 120
    session: str


class ReapSessions(Request[list[str]], tag="sessions.reap"):
    """Ends the hosted and tracked sessions in which nothing has happened for a while, and answers with their ids.

    It also removes what is past its retention, and the checkouts of bags that nothing uses.
    """

    timeout = 120
    idle_hours: Annotated[float, Meta(ge=0)] = 24


class Pruned(Value):
    removed: list[str]
    kept: list[str]
    """The worktrees that remain, whole or as their ignored files, each with the reason."""


class PruneWorktrees(Request[Pruned], tag="sessions.prune_worktrees"):
    """Prunes the worktrees of ended sessions and runs. A session prunes only its own identity's."""

    open_to = OWNER_OR_SESSION
    timeout = 600
    older_than_days: Annotated[float, Meta(ge=0)] = 0
    delete_ignored: bool = False
    """Only the owner may ask for this."""


class MakeRoomForWorktree(Request[None], tag="sessions.make_room_for_worktree"):
    """Prunes the worktrees of all but the latest runs. Refused if what remains of them takes too much disk space."""

    timeout = 600


class ListInstructions(Request[list[Instruction]], tag="sessions.instructions"):
    """The instructions that the asking session started with."""

    open_to = frozenset({"session"})


class ListLiveSessions(Request[list[str]], tag="sessions.list_live"):
    pass


class FindLiveSession(Request[LiveSession | None], tag="sessions.find_live"):
    id: str


class FindTokenHolder(Request[str | None], tag="sessions.find_token_holder"):
    token: str


class SessionStarted(Event, tag="sessions.started"):
    topic = "sessions"
    id: str
