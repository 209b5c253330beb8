"""What the keeper tells the watcher. It is pickled."""

import re
from typing import NamedTuple

from barry.sandbox.git.mounts import GitPlan
from barry.sandbox.watcher.late_masks import MaskPlan

_WORD = re.compile(rb"[a-z]+")


class ProgramPlan(NamedTuple):
    session: str
    token: str
    harness_program: str | None
    """Empty if Barry's tools serve a client outside the session. None for a command, as of `barry exec`."""
    named: frozenset[bytes]
    """The first word of each spelling of each program that a rule names."""
    launchers: frozenset[bytes]
    """The same for the programs that may run another whose name is among their arguments."""
    policy: bytes | None
    """For the programs that outlive a session that has no sandbox, and so outlive its gate."""
    loads_repository: bool = False
    """Whether the harness runs a repository's hooks, plugins and servers, so that not all it starts is its own."""
    outside_parent: int = 0
    """The pid of the process that starts the sandbox, and so of the nearest ancestor that isn't the session's."""


class WatchPlan(NamedTuple):
    session_folder: str
    programs: ProgramPlan | None
    git: GitPlan | None
    answers: dict[str, str] = {}
    """The files in which the harness may save the user's answers, with their keys. This needs the other two."""
    masks: MaskPlan | None = None
    token: str = ""
    """The session's, with which the git watcher's refusals reach the audit."""


def words_in(text: bytes) -> list[bytes]:
    return _WORD.findall(text.lower())


def first_word(program: bytes) -> bytes:
    """`python` for `/usr/bin/Python3.11`, and `manage` for `manage.py`. Empty for a name with no letter."""
    return next(iter(words_in(program.rpartition(b"/")[2])), b"")
