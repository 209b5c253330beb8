"""Delivery within one process: each actor's mailbox, and the router that maps addresses and topics to them."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import msgspec
import trio

from barry.protocol.messages import OWNER, Event, NotDelivered, Refusal, Reply, Request, Sender, Unavailable

_MAILBOX_CAPACITY = 1024


class Envelope(msgspec.Struct, frozen=True):
    request: Request[Any]
    sender: Sender
    reply: Callable[[Any], None]
    """Called once, with the reply or a `Refusal`. It never blocks, and drops a reply that nobody waits for."""


class MissedEvents(Exception):
    """An actor fell too far behind a subscription. It crashes, and rebuilds its state on restart."""


class Mailbox:
    """An actor's queue. Requests and events have separate limits, so a flood of requests can't crowd out an event."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._queue: deque[Envelope | Event] = deque()
        self._reader = trio.lowlevel.ParkingLot()
        self._event_count = 0
        self._missed_events = False
        self._closed = False

    def deliver(self, envelope: Envelope) -> None:
        if self._closed:
            envelope.reply(NotDelivered(f"{self._address} is not running"))
        elif len(self._queue) - self._event_count >= _MAILBOX_CAPACITY:
            envelope.reply(NotDelivered(f"{self._address} is overloaded; try again"))
        else:
            self._put(envelope)

    def notify(self, event: Event) -> None:
        if self._event_count >= _MAILBOX_CAPACITY:
            self._missed_events = True
        else:
            self._event_count += 1
            self._put(event)

    async def take(self) -> Envelope | Event:
        """Yields to other tasks only when the queue is empty. The capacity limits how long they can be held up."""
        while not self._queue:
            await self._reader.park()
        await trio.lowlevel.checkpoint_if_cancelled()
        if self._missed_events:
            raise MissedEvents(f"{self._address} fell more than {_MAILBOX_CAPACITY} events behind")
        if not isinstance(message := self._queue.popleft(), Envelope):
            self._event_count -= 1
        return message

    def close(self) -> None:
        """Drops the queued messages, and fails each queued request at once."""
        self._closed = True
        while self._queue:
            if isinstance(message := self._queue.popleft(), Envelope):
                message.reply(Unavailable(f"{self._address} stopped before it answered"))

    def _put(self, message: Envelope | Event) -> None:
        self._queue.append(message)
        self._reader.unpark()


_REDELIVERY_PAUSE = 0.02


class Subscriber(Protocol):
    def notify(self, event: Event) -> None: ...


class Route(Subscriber, Protocol):
    """A mailbox or a link. Neither method blocks."""

    def deliver(self, envelope: Envelope) -> None: ...


class Uplink(Route, Protocol):
    def subscribe(self, topic: str) -> None: ...


def timeout_error(request: Request[Any]) -> Unavailable:
    return Unavailable(f"{request.to} did not answer within {request.timeout:g} s")


class Router:
    def __init__(self) -> None:
        self.uplink: Uplink | None = None
        """In an isolated actor's process, the link to the daemon, which reaches every other address and subscriber."""
        self._routes: dict[str, Route] = {}
        self._subscribers: defaultdict[str, set[Subscriber]] = defaultdict(set)

    @contextmanager
    def registered(self, address: str, route: Route) -> Iterator[None]:
        if address in self._routes:
            raise ValueError(f"{address} is taken")
        self._routes[address] = route
        try:
            yield
        finally:
            del self._routes[address]

    @contextmanager
    def subscribed(self, topic: str, route: Subscriber) -> Iterator[None]:
        self._subscribers[topic].add(route)
        if self.uplink:
            self.uplink.subscribe(topic)
        try:
            yield
        finally:
            self._subscribers[topic].discard(route)

    def deliver(self, envelope: Envelope, *, source: Route | None = None) -> None:
        """A request never goes back by the link that brought it, or two routers could pass it to and fro."""
        request = envelope.request
        if not envelope.sender.may_send(type(request)):
            envelope.reply(
                Refusal(f"a {envelope.sender.kind} may not do this; it takes the owner, outside any session")
            )
        elif (route := self._routes.get(request.to, self.uplink)) and route is not source:
            route.deliver(envelope)
        else:
            envelope.reply(NotDelivered(f"{request.to} is not running"))

    async def call(self, request: Request[Reply], *, sender: Sender = OWNER) -> Reply:
        """Send the request, and wait until the request's deadline. An actor that is between restarts is waited for.

        A time-out or a cancellation doesn't withdraw the request; its late reply is dropped.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        outcome: Any = None
        with trio.move_on_after(request.timeout) as deadline:
            while isinstance(outcome := await self._attempt(request, sender), NotDelivered):
                await trio.sleep(_REDELIVERY_PAUSE)
                outcome = None  # the next attempt may arrive, and then a repeat is no longer safe
        if deadline.cancelled_caught:
            raise outcome or timeout_error(request)
        if isinstance(outcome, Refusal):
            raise outcome
        reply: Reply = outcome
        return reply

    def publish(self, event: Event) -> None:
        if self.uplink:
            self.uplink.notify(event)  # the daemon sends it back if an actor in this process subscribes
        else:
            self.fan_out(event)

    def fan_out(self, event: Event) -> None:
        for subscriber in tuple(self._subscribers.get(event.topic, ())):
            subscriber.notify(event)

    async def _attempt(self, request: Request[Any], sender: Sender) -> Any:
        answered = trio.Event()
        outcomes: list[Any] = []

        def reply(outcome: Any) -> None:
            outcomes.append(outcome)
            answered.set()

        self.deliver(Envelope(request, sender, reply))
        if outcomes:  # it was refused at once, and a deadline that expires now must not hide the refusal
            await trio.lowlevel.cancel_shielded_checkpoint()
        else:
            await answered.wait()
        return outcomes[0]
