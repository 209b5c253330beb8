"""Messages that read or undo what a session or a run changed. `sessions.api` answers them from checkpoints."""

from typing import Literal

from barry.protocol import sessions
from barry.protocol.messages import Request
from barry.protocol.policy import Value

ADDRESS = sessions.ADDRESS
LONGEST_PATCH = 1 << 20
MOST_FILES_LISTED = 5000
_READERS = frozenset({"owner", "read"})
_STEERERS = frozenset({"owner", "steer"})


class FileChange(Value):
    path: str
    change: Literal["added", "modified", "deleted"]


class Diff(Value):
    files: list[FileChange] = []
    patch: str = ""
    notes: list[str] = []
    """What the patch doesn't show, or why there is none."""


class ReadSessionDiff(Request[Diff], tag="checkpoints.session_diff"):
    open_to = _READERS
    timeout = 60
    session: str


class ReadRunDiff(Request[Diff], tag="checkpoints.run_diff"):
    open_to = _READERS
    timeout = 60
    run: str


class UndoAnswer(Value):
    lines: list[str]
    plan: str | None = None
    """What to send as `confirm` in order to carry these lines out. None if nothing is left to do."""


class UndoSession(Request[UndoAnswer], tag="checkpoints.undo_session"):
    """Without `confirm`, or if the plan has since changed, it only shows the plan."""

    open_to = _STEERERS
    timeout = 60
    session: str
    confirm: str | None = None


class UndoRun(Request[UndoAnswer], tag="checkpoints.undo_run"):
    open_to = _STEERERS
    timeout = 60
    run: str
    confirm: str | None = None
