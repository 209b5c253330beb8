"""The frames of one bus connection.

A client opens with `Hello` and gets `Welcome`, or `Rejected` and a close. After that either side may send
`Ask`, and each gets exactly one `Answer` or `Failure` with the same id, in any order.
"""

import functools
from typing import Any, Literal, TypeVar

import msgspec

from barry.protocol.framing import ProtocolError
from barry.protocol.messages import Message, NotDelivered, Refusal, Reply, Request, Sender, Unavailable, reply_type

VERSION = 1
T = TypeVar("T")

_LONGEST_REASON = 1 << 16


def sendable(reason: str, longest: int = _LONGEST_REASON) -> str:
    """Shortens and escapes a reason so that it fits in a frame, whatever input it quotes."""
    cut = reason if len(reason) <= longest else reason[:longest] + "..."
    return cut.encode(errors="backslashreplace").decode()


class Hello(Message, tag="hello"):
    """Its shape never changes, so that any two builds can find out that their versions differ."""

    version: int
    credential: str


class Welcome(Message, tag="welcome"):
    pid: int


class Rejected(Message, tag="rejected"):
    reason: str


class Ask(Message, tag="ask"):
    id: int
    request: msgspec.Raw
    on_behalf_of: Sender | None = None
    """Trusted only between the daemon's own processes."""


class Answer(Message, tag="answer"):
    id: int
    reply: msgspec.Raw


FailureKind = Literal["not-delivered", "unavailable", "refused"]
_FAILURES: dict[FailureKind, type[Refusal]] = {  # narrowest first
    "not-delivered": NotDelivered,
    "unavailable": Unavailable,
    "refused": Refusal,
}


class Failure(Message, tag="failure"):
    id: int
    kind: FailureKind
    reason: str

    @classmethod
    def of(cls, id: int, error: Refusal) -> "Failure":
        kind = next(name for name, kind in _FAILURES.items() if isinstance(error, kind))
        return cls(id, kind, sendable(str(error)))

    def error(self) -> Refusal:
        return _FAILURES[self.kind](self.reason)


class Subscribe(Message, tag="subscribe"):
    """Takes effect before any later frame, and lasts as long as the connection."""

    topic: str


class Publish(Message, tag="notice"):
    event: msgspec.Raw


class Ready(Message, tag="ready"):
    """An isolated actor's process has finished starting."""


class Crashed(Message, tag="crashed"):
    """An isolated actor has crashed, and its process is about to exit."""

    reason: str


Frame = Hello | Welcome | Rejected | Ask | Answer | Failure | Subscribe | Publish | Ready | Crashed


@functools.cache
def decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind)


def decode(body: bytes | msgspec.Raw, decoder: msgspec.msgpack.Decoder[T]) -> T:
    try:
        return decoder.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProtocolError(f"a garbled frame: {sendable(str(error), 500)}") from None


def decode_frame(body: bytes) -> Frame:
    return decode(body, _FRAMES)


def decode_reply(answer: Answer, request: Request[Reply]) -> Reply:
    reply: Reply = decode(answer.reply, decoder(reply_type(type(request))))
    return reply


_FRAMES: msgspec.msgpack.Decoder[Frame] = decoder(Frame)
