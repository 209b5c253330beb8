"""A request on its way, and the bounded queue in which it waits for its actor."""

from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec
import trio

from barry.actors.runtime.notify import Waker
from barry.protocol.messages import Event, NotDelivered, Request, Sender, Unavailable


class Envelope(msgspec.Struct, frozen=True):
    request: Request[Any]
    sender: Sender
    reply: Callable[[Any], None]
    """Takes the reply or a `Refusal`, once. It never blocks, and drops what nobody waits for."""


class MissedEvents(Exception):
    """An actor fell too far behind a subscription. It crashes, and rebuilds its state on restart."""


class Mailbox:
    """Holds `capacity` requests and as many events, so that a flood of requests costs the actor no event."""

    def __init__(self, address: str, capacity: int = 1024) -> None:
        self._address, self._capacity = address, capacity
        self._queue: deque[Envelope | Event] = deque()
        self._waker = Waker()
        self._events = 0
        self._missed_events = False
        self._closed = False

    def deliver(self, envelope: Envelope) -> None:
        if self._closed:
            envelope.reply(NotDelivered(f"{self._address} is not running"))
        elif len(self._queue) - self._events >= self._capacity:
            envelope.reply(NotDelivered(f"{self._address} is overloaded; try again"))
        else:
            self._put(envelope)

    def notify(self, event: Event) -> None:
        if self._events >= self._capacity:
            self._missed_events = True
        else:
            self._events += 1
            self._put(event)

    async def take(self) -> Envelope | Event:
        """Yields to other tasks only when empty: the capacity bounds how long a drain can last."""
        while not self._queue:
            await self._waker.sleep()
        await trio.lowlevel.checkpoint_if_cancelled()
        if self._missed_events:
            raise MissedEvents(f"{self._address} fell more than {self._capacity} events behind")
        if not isinstance(item := self._queue.popleft(), Envelope):
            self._events -= 1
        return item

    def close(self) -> None:
        """Queued messages die with their actor, and their senders hear of it at once."""
        self._closed = True
        while self._queue:
            if isinstance(item := self._queue.popleft(), Envelope):
                item.reply(Unavailable(f"{self._address} stopped before it answered"))

    def _put(self, item: Envelope | Event) -> None:
        self._queue.append(item)
        self._waker.wake()
