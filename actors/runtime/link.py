"""Carries requests and events between a router and one peer in another process."""

import itertools
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import msgspec
import trio

from barry.actors.runtime.connection import Connection
from barry.actors.runtime.mailbox import Envelope
from barry.actors.runtime.router import Router
from barry.protocol import bus
from barry.protocol.framing import ProtocolError, TooLarge, encode, frame
from barry.protocol.messages import OWNER, Event, NotDelivered, Refusal, Sender, Unavailable

_MOST_PENDING = 4096
# Too large, a lone surrogate, an integer beyond 64 bits, nested too deep: what data from outside can be.
_UNSENDABLE = (TooLarge, UnicodeEncodeError, OverflowError, RecursionError)


class Vocabulary(NamedTuple):
    """The closed unions of what may cross a link."""

    requests: Any
    events: Any


class Link:
    """`peer` is whom a client authenticated as, or None for another of the daemon's own processes."""

    def __init__(self, connection: Connection, router: Router, words: Vocabulary, peer: Sender | None) -> None:
        self.ready = trio.Event()
        self.last_words = ""
        """Why the isolated actor at the other end crashed, if it could say."""
        self._connection, self._router, self._peer = connection, router, peer
        self._requests, self._events = bus.decoder(words.requests), bus.decoder(words.events)
        self._ids = itertools.count()
        self._pending: dict[int, Envelope] = {}
        self._subscriptions = ExitStack()
        self._topics: set[str] = set()
        self._closed = False

    def deliver(self, envelope: Envelope) -> None:
        if self._closed or len(self._pending) >= _MOST_PENDING:
            envelope.reply(NotDelivered(f"{envelope.request.to} is not taking requests"))
            return
        id = next(self._ids)
        try:
            self._send(bus.Ask(id, msgspec.Raw(encode(envelope.request)), envelope.sender))
        except _UNSENDABLE as error:
            envelope.reply(Refusal(f"the request can't be sent: {error}"))
        else:
            self._pending[id] = envelope

    def notify(self, event: Event) -> None:
        self._send(bus.Notice(msgspec.Raw(encode(event))))

    def subscribe(self, topic: str) -> None:
        self._send(bus.Subscribe(topic))

    def announce_ready(self) -> None:
        self._send(bus.Ready())

    def announce_crash(self, reason: str) -> None:
        self._send(bus.Crashed(bus.sendable(reason)))

    async def run(self, is_welcome: Callable[[], bool] = lambda: True) -> None:
        """Serve until the peer leaves. Raises `ProtocolError` if it misbehaves, or is no longer welcome."""
        try:
            with self._subscriptions:
                while (body := await self._connection.receive()) is not None:
                    if not is_welcome():
                        raise ProtocolError("its credential is no longer valid")
                    self._take(bus.decode_frame(body))
        finally:
            self._closed = True
            while self._pending:
                _, envelope = self._pending.popitem()
                envelope.reply(Unavailable(f"{envelope.request.to} stopped before it answered"))

    def _take(self, message: bus.Frame) -> None:
        trusted = self._peer is None
        match message:
            case bus.Ask() if sender := self._peer or message.on_behalf_of:
                request = bus.decode(message.request, self._requests)
                self._router.deliver(Envelope(request, sender, partial(self._reply, message.id)), came_by=self)
            case bus.Answer(id) if id in self._pending:
                reply = bus.decode_reply(message, self._pending[id].request)
                self._pending.pop(id).reply(reply)
            case bus.Failure(id) if id in self._pending:
                self._pending.pop(id).reply(message.error())
            case bus.Subscribe(topic) if trusted or self._peer == OWNER:
                if topic not in self._topics:
                    self._topics.add(topic)
                    self._subscriptions.enter_context(self._router.subscribed(topic, self))
            case bus.Notice(event) if trusted:
                self._router.fan_out(bus.decode(event, self._events))
            case bus.Ready() if trusted:
                self.ready.set()
            case bus.Crashed(reason) if trusted:
                self.last_words = reason
            case _:
                raise ProtocolError(f"an unexpected {type(message).__name__} frame")

    def _reply(self, id: int, outcome: Any) -> None:
        if not isinstance(outcome, Refusal):
            try:
                self._send(bus.Answer(id, msgspec.Raw(encode(outcome))))
                return
            except _UNSENDABLE as error:
                outcome = Refusal(f"the answer can't be sent: {error}")
        self._send(bus.Failure.of(id, outcome))

    def _send(self, message: bus.Frame) -> None:
        self._connection.send(frame(message))
