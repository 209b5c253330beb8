"""Frames between the daemon and a session's keeper.

The daemon dials the keeper, so a restarted actor just dials again. It sends `Claim`. The keeper answers with
one byte, which carries that point's listening sockets, and then `Handover`. The connection then
stays open: when the keeper closes it, or dies, the session is over.
"""

from typing import Literal

from barry.protocol.messages import Message
from barry.protocol.policy import FileUse, Value
from barry.protocol.transcript import Prompted

Point = Literal["sessions", "gate", "mcp", "proxy", "runs"]
"""The actor that connects."""
MOST_LISTENERS = 64


class Claim(Message, tag="keeper.claim"):
    secret: str
    point: Point


class Swap(Value):
    """A secret, and what the session has in its place. The two are equal for a secret that is only masked."""

    name: str
    stand_in: str
    real: str
    hosts: tuple[str, ...] = ()
    """Where the proxy gives the real value, written as in a network rule."""
    is_another_projects: bool = False


class Authority(Value):
    """As PEM."""

    key: bytes
    certificate: bytes


class ProxySettings(Value):
    opened_hosts: tuple[str, ...] = ()
    """The hosts whose TLS the proxy opens."""
    authority: Authority | None = None
    trusted: tuple[str, ...] = ()
    """The certificates by which the user's own programs would verify those hosts."""
    password: str = ""
    """Set if the proxy listens on the host's network."""
    tools_proxies: tuple[str, ...] = ()
    """The URL of each proxy that one tool is set to use, or an empty text for a tool that is set to use none."""


class Handover(Message, tag="keeper.handover"):
    environment: dict[bytes, bytes]
    """For `mcp`, the harness's variables. For `runs`, the user's. For `proxy`, only the user's proxy settings."""
    secrets: dict[str, str]
    """The values to mask, which may since have changed at their sources."""
    reachable: tuple[str, ...] = ()
    """The URLs of the session's model and login, which no network rule takes away."""
    swaps: tuple[Swap, ...] = ()
    proxy: ProxySettings = ProxySettings()


class ShowNotice(Message, tag="keeper.tell"):
    """A line for the person who started the session."""

    text: str


class Attached(Message, tag="keeper.attached"):
    """The harness has connected to the enforcement point that sends this."""

    conversation: str | None = None


class Stop(Message, tag="keeper.stop"):
    pass


class Interrupt(Message, tag="keeper.interrupt"):
    """End the current turn, and keep the session open."""


class JournalGrew(Message, tag="keeper.wrote"):
    """From the keeper: its journal has grown."""


class SwapsChanged(Message, tag="keeper.swaps_changed"):
    """From the keeper: the session has met a new secret."""

    swaps: tuple[Swap, ...]


class TakeCheckpoint(Message, tag="keeper.take_checkpoint"):
    kind: Literal["turn", "call", "idle"]
    cause: str
    discards: tuple[FileUse, ...] = ()
    """The paths that the call is meant to destroy."""
    irreversible: tuple[str, ...] = ()
    """What a call that has been allowed does beyond the workspace. It is noted even without `saves`."""
    is_listed: bool = False
    """Whether `barry checkpoints` lists it even if nothing has changed."""
    id: int = 0
    overwrites: tuple[str, ...] = ()
    """The files whose content the call replaces."""
    path_globs: tuple[str, ...] = ()
    """If there are any, it discards only what matches them all, spelled from `./`."""
    saves: bool = True
    """Without this, the keeper takes no checkpoint, and answers from the last one."""

    @classmethod
    def at_turn(cls, moment: Literal["start", "end"]) -> "TakeCheckpoint":
        return cls("turn", "a new turn") if moment == "start" else cls("idle", "the end of a turn")


class CheckpointTaken(Message, tag="keeper.checkpoint_taken"):
    """From the keeper, whether or not the checkpoint succeeded."""

    id: int
    objection: str | None
    """A clause that says what the call would destroy for good."""


ToKeeper = ShowNotice | Attached | Stop | Interrupt | Prompted | TakeCheckpoint
FromKeeper = JournalGrew | CheckpointTaken | SwapsChanged
