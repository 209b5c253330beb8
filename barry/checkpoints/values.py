"""What a checkpoint records. These values are stored, so a field may be added at the end, with a default, and no more.

Names are bytes, since a file's name need not be text.
"""

import re
from typing import Literal, NamedTuple, dataclass_transform

from msgspec import Struct

from barry.protocol.messages import Refusal

Reason = Literal["ignored", "large", "denied", "unreadable", "repository", "state"]
REASONS: dict[Reason, str] = {
    "ignored": "ignored by git",
    "large": "too large",
    "denied": "denied by the policy",
    "unreadable": "not readable",
    "repository": "the history of a nested repository",
    "state": "Barry's or a harness's own data",
}


class CheckpointFailed(Refusal):
    """Its text is a clause that gives the cause."""


@dataclass_transform(frozen_default=True)
class Stored(Struct, frozen=True, array_like=True, gc=False):
    """Encoded by position, which takes half the room of field names."""


class File(Stored, tag="file"):
    """A regular file, or a link, whose blob is its target."""

    mode: int
    blob: str


class Folder(Stored, tag="folder"):
    mode: int


class LeftOut(Stored, tag="left out"):
    """Something that exists, and of which there is no copy."""

    reason: Reason
    edition: int = 0
    """Changes when a file's content does. It is 0 for a folder, whose contents are not looked at."""
    blob: str = ""
    """For a denied file that is just as git's index has it, the id of its content in the user's repository."""
    mode: int = 0
    """Set along with `blob`."""


class Staged(Stored, tag="staged"):
    """One path in git's index."""

    stages: tuple[str, ...]
    """Each as `MODE OBJECT STAGE`. A path in conflict has several."""
    skip_worktree: bool = False
    """Set for a path that a sparse checkout leaves out."""
    assume_unchanged: bool = False
    intent_to_add: bool = False
    """Set by `git add -N`."""


class Ref(Stored, tag="ref"):
    target: str
    """An object's id or, for a HEAD that is on a branch, the branch's full name, with `\\xff` for a stray byte."""

    @property
    def is_symbolic(self) -> bool:
        return self.target.startswith("refs/")

    @property
    def branch(self) -> bytes:
        """The name as git has it. No ref's own name holds a backslash."""
        return re.sub(rb"\\x(..)", lambda escape: bytes([int(escape[1], 16)]), self.target.encode())


class Stash(Stored, tag="stash"):
    entries: tuple[tuple[str, bytes], ...]
    """Each entry's commit and message, the oldest first."""


class Unfinished(Stored, tag="unfinished"):
    """A merge, rebase or the like that git is in the middle of. A checkpoint has no copy of git's notes on it."""

    command: str
    commits: bytes = b""
    """What is being merged or picked, which tells it from a later one that the user began."""


class Repository(Stored, tag="repository"):
    top: bytes
    git_folder: bytes
    common_folder: bytes
    """Differs from `git_folder` in a linked worktree."""
    object_format: str


Version = File | Folder | LeftOut | Staged | Ref | Stash | Unfinished | Repository | None
"""None means that the thing doesn't exist."""


class Key(NamedTuple):
    """Something that a checkpoint follows."""

    kind: Literal["file", "staged", "ref", "stash", "settings", "unfinished", "repository"]
    name: bytes = b""
    """For `file`, a path from the workspace. For `staged`, one from the repository's top. For `ref`, its full name."""


HEAD, STASH, SETTINGS, REPOSITORY = Key("ref", b"HEAD"), Key("stash"), Key("settings"), Key("repository")
UNFINISHED = Key("unfinished")
REMOTE_REFS = b"refs/remotes/"


class Change(Stored):
    key: Key
    before: Version
    after: Version


Kind = Literal["start", "turn", "call", "end", "undo", "idle", "look", "undone"]
"""`idle` follows a turn, `look` serves a diff or notes what can't be undone, and `undone` follows an undo.

Those three aren't listed.
"""
LISTED: tuple[Kind, ...] = ("start", "turn", "call", "end", "undo")


class Checkpoint(Stored):
    time: float
    session: str
    """The session that it was taken for. A run's process that has no session goes by its task's id."""
    kind: Kind
    cause: str
    changes: tuple[Change, ...] = ()
    """What has changed since the workspace's previous checkpoint, whichever session took that."""
    authors: tuple[str, ...] = ()
    """The sessions that were at work in that time. The first acted last, and is taken to have made the changes."""
    irreversible: tuple[str, ...] = ()
    """What a call that has just been allowed does beyond the workspace."""
