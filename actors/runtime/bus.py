"""The bus: the socket at which clients authenticate, and the links that carry messages to and from other processes."""

import itertools
import logging
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import msgspec
import trio

from barry.actors.runtime.children import Child
from barry.actors.runtime.connection import Connection, accept, open_connection
from barry.actors.runtime.router import Envelope, Router
from barry.actors.runtime.supervisor import DynamicSupervisor
from barry.protocol import bus
from barry.protocol.framing import MAX_MESSAGE, FrameReader, ProtocolError, TooLarge, encode, frame
from barry.protocol.messages import OWNER, Event, NotDelivered, Refusal, Sender, Unavailable

_MOST_PENDING = 4096
# Data from outside can be too large, hold a lone surrogate or an integer beyond 64 bits, or be nested too deep.
_UNSENDABLE = (TooLarge, UnicodeEncodeError, OverflowError, RecursionError)


class Vocabulary(NamedTuple):
    """The closed unions of what may cross a link."""

    requests: Any
    events: Any


class Link:
    """Carries requests and events between a router and one other process.

    `peer` is the client's authenticated sender, or None if the other process is one of the daemon's own.
    """

    def __init__(self, connection: Connection, router: Router, vocabulary: Vocabulary, peer: Sender | None) -> None:
        self.ready = trio.Event()
        self.crash_reason = ""
        """Why the isolated actor at the other end crashed, if it reported a reason."""
        self._connection, self._router, self._peer = connection, router, peer
        self._requests, self._events = bus.decoder(vocabulary.requests), bus.decoder(vocabulary.events)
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
        self._send(bus.Publish(msgspec.Raw(encode(event))))

    def subscribe(self, topic: str) -> None:
        self._send(bus.Subscribe(topic))

    def announce_ready(self) -> None:
        self._send(bus.Ready())

    def announce_crash(self, reason: str) -> None:
        self._send(bus.Crashed(bus.sendable(reason)))

    async def run(self, is_credential_valid: Callable[[], bool] = lambda: True) -> None:
        """Serve until the peer leaves. Raises `ProtocolError` if it misbehaves, or its credential is revoked."""
        try:
            with self._subscriptions:
                while (body := await self._connection.receive()) is not None:
                    if not is_credential_valid():
                        raise ProtocolError("its credential is no longer valid")
                    self._handle_frame(bus.decode_frame(body))
        finally:
            self._closed = True
            while self._pending:
                _, envelope = self._pending.popitem()
                envelope.reply(Unavailable(f"{envelope.request.to} stopped before it answered"))

    def _handle_frame(self, message: bus.Frame) -> None:
        trusted = self._peer is None
        match message:
            case bus.Ask() if sender := self._peer or message.on_behalf_of:
                request = bus.decode(message.request, self._requests)
                self._router.deliver(Envelope(request, sender, partial(self._reply, message.id)), source=self)
            case bus.Answer(id) if id in self._pending:
                reply = bus.decode_reply(message, self._pending[id].request)
                self._pending.pop(id).reply(reply)
            case bus.Failure(id) if id in self._pending:
                self._pending.pop(id).reply(message.error())
            case bus.Subscribe(topic) if trusted or self._peer == OWNER:
                if topic not in self._topics:
                    self._topics.add(topic)
                    self._subscriptions.enter_context(self._router.subscribed(topic, self))
            case bus.Publish(event) if trusted:
                self._router.fan_out(bus.decode(event, self._events))
            case bus.Ready() if trusted:
                self.ready.set()
            case bus.Crashed(reason) if trusted:
                self.crash_reason = reason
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


log = logging.getLogger("bus")

Authenticate = Callable[[str, socket.socket], Awaitable[Sender]]
"""Takes a credential and the socket that it came on. Returns the credential's holder, or raises `Refusal`."""

# These limit the memory and time that a client can take before it has authenticated.
_HELLO_BYTES = 4096
_HELLO_SECONDS = 10
_FRAME_SECONDS = 30


async def serve_bus(
    listener: socket.socket,
    router: Router,
    vocabulary: Vocabulary,
    authenticate: Authenticate,
    is_still_valid: Callable[[str, Sender], bool] = lambda credential, sender: True,
    *,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve `listener`, which the caller closes. A client's fault closes only that client's connection."""

    async def serve_client(sock: socket.socket, *, task_status: trio.TaskStatus[None]) -> None:
        task_status.started()
        async with open_connection(sock, FrameReader(_HELLO_BYTES)) as connection:
            try:
                if (credential := await _receive_hello(connection)) is not None:
                    sender = await authenticate(credential, sock)
                    connection.reader.limit, connection.message_seconds = MAX_MESSAGE, _FRAME_SECONDS
                    connection.send(frame(bus.Welcome(os.getpid())))
                    await Link(connection, router, vocabulary, sender).run(partial(is_still_valid, credential, sender))
            except (ProtocolError, Refusal) as error:
                log.warning("closed a connection: %s", error)
                connection.send(frame(bus.Rejected(str(error))))

    async with trio.open_nursery() as nursery:
        clients = DynamicSupervisor(nursery)
        task_status.started()
        for number in itertools.count():
            serve = partial(serve_client, await accept(listener))
            clients.start_child(Child(f"bus connection {number}", serve, restart="temporary"))


async def _receive_hello(connection: Connection) -> str | None:
    """Returns the client's credential, or None if the client has left."""
    with trio.move_on_after(_HELLO_SECONDS) as timeout:
        body = await connection.receive()
    if timeout.cancelled_caught:
        raise ProtocolError(f"no credential came within {_HELLO_SECONDS} s")
    if body is None:
        return None
    hello = bus.decode_frame(body)
    if not isinstance(hello, bus.Hello):
        raise ProtocolError("the first frame must carry a credential")
    if hello.version != bus.VERSION:
        raise ProtocolError(f"the daemon speaks protocol {bus.VERSION}, and this client {hello.version}")
    return hello.credential
