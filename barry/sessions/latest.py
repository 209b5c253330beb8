"""Which session `barry session resume` means, when it names none."""

from collections.abc import Iterable
from typing import get_args

from protocol.resolver import Mode
from protocol.sessions import Session


def left_last(sessions: Iterable[Session], workspace: str) -> Session | None:
    """Of the user's own conversations, and not those that an agent or a run started, or that a terminal has open."""
    own = (it for it in sessions if it.workspace == workspace and it.mode in get_args(Mode))
    left = (it for it in own if not (it.parent or it.run) and (it.ended or it.mode == "hosted"))
    return max(left, key=lambda it: (not it.ended, it.ended or it.started), default=None)
