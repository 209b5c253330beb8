"""Frames between the daemon and a session's keeper.

The daemon dials the keeper, so a restarted actor just dials again. It sends `Claim`. The keeper answers with
one byte, which carries the listening socket if that point has one, and then `Handover`. The connection stays
open as a lifeline: when the keeper closes it, or dies, the session is over.
"""

from typing import Literal

from protocol.messages import Message

Point = Literal["sessions", "gate", "mcp"]


class Claim(Message, tag="keeper.claim"):
    secret: str
    point: Point


class Handover(Message, tag="keeper.handover"):
    environment: dict[bytes, bytes]
    """The harness's, for tools that run as part of the session. It is never stored."""
    secrets: dict[str, str]
    """The values to mask, which may since have changed at their sources."""


class Tell(Message, tag="keeper.tell"):
    """A line for the person who started the session."""

    text: str
