"""The kinds of message, who may send them, and the ways in which a call can fail."""

import functools
import sys
from typing import Any, ClassVar, Generic, Literal, TypeVar, dataclass_transform, get_args

import msgspec

Reply = TypeVar("Reply")
Scope = Literal["read", "approve", "steer"]


@dataclass_transform(frozen_default=True)
class Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Crosses the bus. Tags are spelled out, so that renaming a class is safe."""


class Request(Message, Generic[Reply]):
    """Goes to one actor, which answers with one `Reply`."""

    to: ClassVar[str]
    """The actor's address. By default it is the `ADDRESS` of the module that declares the request."""
    open_to: ClassVar[frozenset[str]] = frozenset({"owner"})
    """The kinds of sender, and the scopes, that may ask. By default only the owner may."""
    timeout: ClassVar[float] = 10

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not hasattr(cls, "to"):
            cls.to = sys.modules[cls.__module__].ADDRESS


class Event(Message):
    """Goes to every subscriber of its topic, and is not answered."""

    topic: ClassVar[str]


class Sender(Message):
    """Whose authority a request carries. The bus sets it from the connection's credential."""

    kind: str
    id: str = ""
    scopes: tuple[Scope, ...] = ()
    by_a_tool: bool = False
    """Whether a session asks through one of Barry's tools, whose call has been judged and approved."""
    name: str = ""
    """Of a token or a device."""

    @property
    def session(self) -> str | None:
        """The session's id, if the sender is a session."""
        return self.id if self.kind == "session" else None

    def may_send(self, kind: type[Request[Any]]) -> bool:
        return self.kind in kind.open_to or not kind.open_to.isdisjoint(self.scopes)


OWNER = Sender("owner")
OWNER_OR_SESSION = frozenset({"owner", "session"})


class Refusal(Exception):
    """An expected "no", worded for the user: the cause, and the fix where there is one."""


class Unavailable(Refusal):
    """No answer came. The request may or may not have taken effect."""


class NotDelivered(Unavailable):
    """The request never reached its actor, so sending it again is safe."""


def first_error(error: BaseException) -> BaseException:
    """The first exception in a nursery's exception group, however deeply it is nested."""
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


@functools.cache
def reply_type(kind: type[Request[Any]]) -> Any:
    [reply] = get_args(kind.__orig_bases__[0])  # type: ignore[attr-defined]
    return reply
