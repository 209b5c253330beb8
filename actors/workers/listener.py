"""Serves the workers' route. A connection has its worker's authority, and ends when that worker is unlinked."""

import ssl
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

import msgspec
import trio

from barry.actors.runtime.router import Router
from barry.ipc.wire import FrameStream
from barry.protocol import bus
from barry.protocol.framing import ProtocolError, encode
from barry.protocol.messages import Refusal, Sender
from barry.protocol.vocabulary import REQUESTS
from barry.workers import route

_HEAD_SECONDS = 10
_SILENCE_SECONDS = 180
_MOST_UNAUTHENTICATED = 256


class WorkerListener:
    def __init__(
        self,
        router: Router,
        tls: ssl.SSLContext,
        worker_for: Callable[[str], str | None],
        temporal_port: Callable[[], int | None],
    ) -> None:
        """`temporal_port` gives the port of the Temporal that Barry supervises, while that is running."""
        self._router, self._tls, self._worker_for, self._temporal_port = router, tls, worker_for, temporal_port
        self._connections: defaultdict[tuple[str, str], set[trio.CancelScope]] = defaultdict(set)
        self._unauthenticated: dict[trio.CancelScope, None] = {}

    def disconnect(self, worker: str) -> None:
        for scope in self._connections[worker, route.CALLS]:
            scope.cancel()
        self.close_tunnels(worker)

    def close_tunnels(self, worker: str) -> None:
        for scope in self._connections[worker, route.TEMPORAL]:
            scope.cancel()

    async def serve(self, plain: trio.SocketStream) -> None:
        stream = trio.SSLStream(plain, self._tls, server_side=True, https_compatible=True)
        with suppress(ProtocolError, *route.BROKEN), trio.move_on_after(_HEAD_SECONDS) as scope:
            if connection := await self._authenticate(stream, scope):
                try:
                    scope.deadline = float("inf")
                    await self._upgrade(stream, *connection)
                finally:
                    self._connections[connection].discard(scope)

    async def _authenticate(self, stream: route.Stream, scope: trio.CancelScope) -> tuple[str, str] | None:
        """Returns the worker and its protocol. Of too many unauthenticated connections, the oldest is closed."""
        self._unauthenticated[scope] = None
        if len(self._unauthenticated) > _MOST_UNAUTHENTICATED:
            next(it for it in self._unauthenticated if not it.cancel_called).cancel()
        try:
            target, headers = await route.read_request(stream)
        finally:
            del self._unauthenticated[scope]
        protocol, worker = headers.get("upgrade", ""), self._worker_for(headers.get("authorization", ""))
        if not worker:
            await route.answer(stream, HTTPStatus.UNAUTHORIZED, ("www-authenticate", "Bearer"))
        elif target != route.PATH:
            await route.answer(stream, HTTPStatus.NOT_FOUND)
        elif protocol not in (route.CALLS, route.TEMPORAL):
            await route.answer(stream, HTTPStatus.UPGRADE_REQUIRED, ("upgrade", route.CALLS))
        else:
            self._connections[worker, protocol].add(scope)
            return worker, protocol
        return None

    async def _upgrade(self, stream: route.Stream, worker: str, protocol: str) -> None:
        switching = HTTPStatus.SWITCHING_PROTOCOLS, ("upgrade", protocol)
        if protocol == route.CALLS:
            await route.answer(stream, *switching)
            await self._answer_calls(FrameStream(stream), Sender("worker", worker))
        elif temporal_port := self._temporal_port():
            async with await trio.open_tcp_stream("127.0.0.1", temporal_port) as temporal:
                await route.answer(stream, *switching)
                await route.splice(stream, temporal)
        else:
            await route.answer(stream, HTTPStatus.SERVICE_UNAVAILABLE)

    async def _answer_calls(self, frames: FrameStream, sender: Sender) -> None:
        """The router refuses whatever is not open to workers."""
        while True:
            body = None
            with trio.move_on_after(_SILENCE_SECONDS):
                body = await frames.receive()
            if body is None:
                return
            ask = bus.decode(body, bus.decoder(bus.Ask))
            try:
                reply = await self._router.call(bus.decode(ask.request, bus.decoder(REQUESTS)), sender=sender)
                await frames.send(bus.Answer(ask.id, msgspec.Raw(encode(reply))))
            except Refusal as error:
                await frames.send(bus.Failure.of(ask.id, error))
