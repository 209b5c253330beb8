"""Passes one HTTP request on, and its answer back, with the session's secrets swapped out of that answer."""

import re
import zlib
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from http import HTTPStatus

import h11
import trio

from barry.actors.enforcement.proxy.egress import HEAD_SECONDS, IDLE_SECONDS, ProxyError
from barry.actors.enforcement.proxy.peer import Peer
from barry.actors.enforcement.proxy.streams import BATCH_BYTES
from barry.secrets.swapping import AnswerFilter, Headers, HostSwaps

_HOP_BY_HOP = b"""connection keep-alive proxy-authenticate proxy-authorization proxy-connection te upgrade""".split()
_FRAMING = frozenset({b"content-length", b"transfer-encoding"})
_UPGRADE = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
_LONGEST_PHRASE = 300
_GZIP = 16 + zlib.MAX_WBITS
_HELD_SECONDS = 0.05


async def serve_requests(client: Peer, handle: Callable[[h11.Request], Awaitable[None]]) -> None:
    """For as long as the client keeps its connection. `handle` may raise `ProxyError`."""
    try:
        while request := await _next_request(client):
            await handle(request)
            if client.http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                return
            client.http.start_next_cycle()
    except h11.RemoteProtocolError as error:
        too_large = error.error_status_hint == HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
        cause = "its head is over the limit of 64 KiB" if too_large else "it is not valid HTTP/1.1"
        await _refuse(client, ProxyError(431 if too_large else 400, f"Barry's proxy can't read the request: {cause}."))
    except ProxyError as error:
        await _refuse(client, error)


async def _next_request(client: Peer) -> h11.Request | None:
    with trio.move_on_after(HEAD_SECONDS):
        event = await client.receive()
        return event if isinstance(event, h11.Request) else None
    if client.http.trailing_data[0]:
        raise ProxyError(HTTPStatus.REQUEST_TIMEOUT, f"The request's head took more than {HEAD_SECONDS} s to arrive.")
    return None


async def _refuse(client: Peer, error: ProxyError) -> None:
    """The status line has the reason too, since that is all that most clients show of a refused CONNECT."""
    body = f"{error.reason}\n".encode(errors="replace")
    phrase = re.sub(r"[^ -~]", "?", error.reason[:_LONGEST_PHRASE])
    headers = [("Content-Type", "text/plain; charset=utf-8"), ("Content-Length", str(len(body)))]
    if error.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        headers.append(("Proxy-Authenticate", 'Basic realm="Barry"'))
    with trio.move_on_after(HEAD_SECONDS), suppress(h11.LocalProtocolError):  # an answer has begun, or takes no body
        await client.send(
            h11.Response(status_code=error.status, reason=phrase, headers=[*headers, ("Connection", "close")])
        )
        await client.send(h11.Data(body), h11.EndOfMessage())


def request_headers(request: h11.Request, swaps: HostSwaps) -> Headers:
    """Less `Host`. An answer that may hold a secret is asked for in an encoding that can be searched."""
    headers = _end_to_end_headers(request)
    if any(name == b"upgrade" and value.lower() == b"websocket" for name, value in request.headers):
        headers += _UPGRADE
    if not swaps.own:
        return headers
    takes_gzip = any(name == b"accept-encoding" and b"gzip" in value for name, value in request.headers)
    kept = [it for it in headers if it[0].lower() not in (b"accept-encoding", b"sec-websocket-extensions")]
    return [*kept, (b"Accept-Encoding", b"gzip" if takes_gzip else b"identity")]


def _end_to_end_headers(message: h11.Request | h11.Response | h11.InformationalResponse) -> list[tuple[bytes, bytes]]:
    values = (value for name, value in message.headers if name == b"connection")
    dropped = {
        b"host",
        *_HOP_BY_HOP,
        *(word.strip().lower() for value in values for word in value.split(b",")),
    } - _FRAMING
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        dropped.add(b"content-length")  # two framings are how one request is smuggled inside another
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]


class _Body:
    """An answer's body on its way back. One in gzip is unpacked to be searched, and packed again uncompressed."""

    def __init__(self, swaps: HostSwaps, head: h11.Response) -> None:
        encoding = dict(head.headers).get(b"content-encoding", b"identity").lower() if swaps.own else b"identity"
        if encoding not in (b"identity", b"gzip", b"x-gzip"):
            raise ProxyError(
                HTTPStatus.BAD_GATEWAY, "The answer has an encoding in which Barry can't look for a secret."
            )
        self.is_packed, self._filter = encoding != b"identity", AnswerFilter(swaps)
        self._zlib = (zlib.decompressobj(_GZIP), zlib.compressobj(0, wbits=_GZIP)) if self.is_packed else None
        self._has_begun = False

    def parts_for(self, data: bytes) -> Iterator[bytes]:
        if not self._zlib:
            yield self._filter.feed(data)
            return
        unpacker, packer = self._zlib
        self._has_begun = True
        while (plain := unpacker.decompress(data, BATCH_BYTES)) or unpacker.unused_data:
            yield packer.compress(self._filter.feed(plain)) + packer.flush(zlib.Z_SYNC_FLUSH)
            data = unpacker.unconsumed_tail
            if unpacker.unused_data:  # gzip may have several members
                data, unpacker = unpacker.unused_data, zlib.decompressobj(_GZIP)
                self._zlib = unpacker, packer

    def last_part(self) -> bytes:
        if not (self._zlib and self._has_begun):
            return self._filter.finish()
        return self._zlib[1].compress(self._filter.finish()) + self._zlib[1].flush()


async def exchange(
    client: Peer, server: Peer, request: h11.Request, swaps: HostSwaps, on_body: Callable[[bytes], None]
) -> None:
    """The two bodies flow at once, since a server may answer before it has read the whole request."""
    failure = ProxyError(HTTPStatus.GATEWAY_TIMEOUT, f"Nothing was sent either way for {IDLE_SECONDS} s.")

    async def forward_request() -> None:
        nonlocal failure
        try:
            await server.send(request)
            while client.http.their_state is h11.SEND_BODY:
                if isinstance(part := _body_part(await client.receive()), h11.Data):
                    on_body(part.data)
                await server.send(part)
                scope.deadline = trio.current_time() + IDLE_SECONDS
        except h11.ProtocolError:
            failure = ProxyError(HTTPStatus.BAD_REQUEST, "The request's body is cut short, or wrongly framed.")
            scope.cancel()
        except OSError:
            await server.stream.finish_sending()  # the server's answer may still be there to read

    async with trio.open_nursery() as nursery:
        scope = nursery.cancel_scope
        nursery.start_soon(forward_request)
        try:
            await _forward_answer(client, server, swaps, scope)
        except (h11.ProtocolError, OSError, zlib.error):
            failure = ProxyError(HTTPStatus.BAD_GATEWAY, "The server's answer is cut short, or is not valid HTTP.")
        except ProxyError as error:
            failure = error
        scope.cancel()
    if client.http.our_state is h11.SEND_RESPONSE:
        raise failure
    if client.http.our_state is h11.SWITCHED_PROTOCOL:
        await _relay_frames(client, server, swaps)


async def _forward_answer(client: Peer, server: Peer, swaps: HostSwaps, idle: trio.CancelScope) -> None:
    """What the server has sent already goes on in one write, which for a small answer is all of it."""
    body, ready = None, list[bytes]()

    def add(event: h11.Event) -> None:
        ready.append(client.http.send(event) or b"")

    while client.http.our_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
        if (event := server.http.next_event()) is h11.NEED_DATA:
            await client.stream.send_all(b"".join(ready))
            ready.clear()
            idle.deadline = trio.current_time() + IDLE_SECONDS
            event = await server.receive()  # type: ignore[assignment]
        if isinstance(event, h11.Response | h11.InformationalResponse):
            body = _Body(swaps, event) if isinstance(event, h11.Response) else None
            headers = swaps.in_answer_headers(_end_to_end_headers(event)) + _UPGRADE * (event.status_code == 101)
            headers = [it for it in headers if not (body and body.is_packed and it[0].lower() == b"content-length")]
            add(type(event)(status_code=event.status_code, reason=swaps.in_answer(event.reason), headers=headers))
        elif body and isinstance(event, h11.Data):
            for part in filter(None, body.parts_for(bytes(event.data))):
                add(h11.Data(part))
                if len(part) >= BATCH_BYTES:
                    await client.stream.send_all(b"".join(ready))
                    ready.clear()
        else:
            last = _body_part(event)
            if body and (part := body.last_part()):
                add(h11.Data(part))
            add(last)
    await client.stream.send_all(b"".join(ready))


async def _relay_frames(client: Peer, server: Peer, swaps: HostSwaps) -> None:
    """A WebSocket. A server's frames are neither masked nor, here, compressed, so they can be searched as they are."""

    async def pass_on(source: Peer, sink: Peer, filter: AnswerFilter | None) -> None:
        data: bytes | None = bytes(source.http.trailing_data[0]) or None
        with suppress(OSError):
            while data != b"":
                scope.deadline = trio.current_time() + IDLE_SECONDS
                # A frame may end as a secret begins, and its reader must not wait for the next frame.
                await sink.stream.send_all((filter.feed(data) if data else filter.finish()) if filter else data or b"")
                data = None
                with trio.move_on_after(_HELD_SECONDS if filter and filter.is_holding else IDLE_SECONDS):
                    data = await source.stream.receive(BATCH_BYTES)
            await sink.stream.send_all(filter.finish() if filter else b"")
        scope.cancel()

    async with trio.open_nursery() as nursery:
        scope = nursery.cancel_scope
        nursery.start_soon(pass_on, client, server, None)
        nursery.start_soon(pass_on, server, client, AnswerFilter(swaps))


def _body_part(event: object) -> h11.Event:
    """Trailers are dropped, as the other side may have no framing that could carry them."""
    if isinstance(event, h11.Data):
        return h11.Data(event.data)
    if isinstance(event, h11.EndOfMessage):
        return h11.EndOfMessage()
    raise h11.RemoteProtocolError("the message ended early")
