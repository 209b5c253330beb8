"""One process's map from addresses to wherever their actors run, and from topics to subscribers."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import trio

from barry.actors.runtime.mailbox import Envelope
from barry.protocol.messages import OWNER, Event, NotDelivered, Refusal, Reply, Request, Sender, Unavailable

_REDELIVERY_PAUSE = 0.02


class Subscriber(Protocol):
    def notify(self, event: Event) -> None: ...


class Route(Subscriber, Protocol):
    """A mailbox or a link. Neither method blocks."""

    def deliver(self, envelope: Envelope) -> None: ...


class Uplink(Route, Protocol):
    def subscribe(self, topic: str) -> None: ...


def too_late(request: Request[Any]) -> Unavailable:
    return Unavailable(f"{request.to} did not answer within {request.timeout:g} s")


class Router:
    def __init__(self) -> None:
        self.uplink: Uplink | None = None
        """In an isolated actor's process: the way to every other address, and to all subscribers."""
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

    def deliver(self, envelope: Envelope, *, came_by: Route | None = None) -> None:
        """A request never goes back by the link that brought it, or two routers could pass it to and fro."""
        request = envelope.request
        if not envelope.sender.may_send(type(request)):
            envelope.reply(
                Refusal(f"a {envelope.sender.kind} may not do this; it takes the owner, outside any session")
            )
        elif (route := self._routes.get(request.to, self.uplink)) and route is not came_by:
            route.deliver(envelope)
        else:
            envelope.reply(NotDelivered(f"{request.to} is not running"))

    async def call(self, request: Request[Reply], *, sender: Sender = OWNER) -> Reply:
        """Ask, and wait until the request's deadline. An actor that is between restarts is waited for.

        A time-out or a cancellation doesn't withdraw the request; its late reply is dropped.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        outcome: Any = None
        with trio.move_on_after(request.timeout) as deadline:
            while isinstance(outcome := await self._attempt(request, sender), NotDelivered):
                await trio.sleep(_REDELIVERY_PAUSE)
                outcome = None  # the next attempt may arrive, and then a repeat is no longer safe
        if deadline.cancelled_caught:
            raise outcome or too_late(request)
        if isinstance(outcome, Refusal):
            raise outcome
        reply: Reply = outcome
        return reply

    def publish(self, event: Event) -> None:
        if self.uplink:
            self.uplink.notify(event)  # which comes back down, if anyone here subscribes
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
        if outcomes:  # refused on the spot, which a deadline that falls now must not hide
            await trio.lowlevel.cancel_shielded_checkpoint()
        else:
            await answered.wait()
        return outcomes[0]
