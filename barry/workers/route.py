"""The one route that a worker's credential opens: `GET /workers`, over TLS, upgraded to one of two streams."""

import hashlib
import ssl
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import h11
import trio

from barry.ipc.client import Client
from barry.ipc.wire import FrameStream
from barry.protocol import bus
from barry.protocol.messages import Refusal, Unavailable
from barry.protocol.workers import LEASE_SECONDS, HubLink

PATH = "/workers"
CALLS = f"barry-calls/{bus.VERSION}"
"""The bus's frames, for the requests that are open to workers."""
TEMPORAL = "barry-temporal/1"
"""A tunnel to the Temporal that Barry supervises."""

Stream = trio.SSLStream[trio.SocketStream]
BROKEN = (OSError, trio.BrokenResourceError, trio.ClosedResourceError, h11.ProtocolError)


class LinkRejected(Refusal):
    """The hub rejected the worker, or the worker rejected the hub's certificate. Trying again won't help."""


def pin_of(certificate: bytes) -> str:
    return hashlib.sha256(certificate).hexdigest()


async def _next_event(http: h11.Connection, stream: Stream) -> Any:
    while (event := http.next_event()) is h11.NEED_DATA:
        http.receive_data(bytes(await stream.receive_some()))
    return event


async def read_request(stream: Stream) -> tuple[str, dict[str, str]]:
    """Its target and headers."""
    if not isinstance(request := await _next_event(h11.Connection(h11.SERVER), stream), h11.Request):
        raise ConnectionError("no request came")
    return request.target.decode("latin-1"), {name.decode(): it.decode("latin-1") for name, it in request.headers}


async def answer(stream: Stream, status: HTTPStatus, *headers: tuple[str, str]) -> None:
    framing = [("connection", "upgrade")] if status < 200 else [("connection", "close"), ("content-length", "0")]
    lines = "".join(f"{name}: {value}\r\n" for name, value in (*headers, *framing))
    await stream.send_all(f"HTTP/1.1 {status.value} {status.phrase}\r\n{lines}\r\n".encode())


async def splice(one: trio.abc.Stream, other: trio.abc.Stream) -> None:
    """Copy in both directions, until either stream ends."""

    async def copy(source: trio.abc.Stream, sink: trio.abc.Stream) -> None:
        with suppress(*BROKEN):
            async for data in source:
                await sink.send_all(data)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(copy, one, other)
        nursery.start_soon(copy, other, one)


async def connect(link: HubLink) -> Client:
    return Client(FrameStream((await open_route(link, CALLS))[0]), "the connection to the hub was lost")


async def open_route(link: HubLink, protocol: str) -> tuple[Stream, bytes]:
    """The stream, and any bytes already read from it. The credential is sent only if the certificate has the pin."""
    url, context = urlsplit(link.url), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # the pin is the check
    try:
        with trio.fail_after(LEASE_SECONDS):
            plain = await trio.open_tcp_stream(url.hostname or "", url.port or 443)
            try:
                stream = trio.SSLStream(plain, context, https_compatible=True)
                return stream, await _upgrade(stream, link, protocol)
            except BaseException:
                plain.socket.close()
                raise
    except (*BROKEN, trio.TooSlowError) as error:
        raise Unavailable(f"{url.netloc} can't be reached: {str(error) or 'it gave no answer'}") from None


async def _upgrade(stream: Stream, link: HubLink, protocol: str) -> bytes:
    await stream.do_handshake()
    if pin_of(stream.getpeercert(binary_form=True) or b"") != link.pin:
        raise LinkRejected(f"the certificate at {link.url} is not the one that was pinned, so nothing was sent to it.")
    http = h11.Connection(h11.CLIENT)
    headers = {"host": "barry", "authorization": f"Bearer {link.token}", "connection": "upgrade", "upgrade": protocol}
    for event in (h11.Request(method="GET", target=PATH, headers=list(headers.items())), h11.EndOfMessage()):
        await stream.send_all(http.send(event) or b"")
    match getattr(await _next_event(http, stream), "status_code", None):
        case 101:
            return http.trailing_data[0]
        case 401:
            raise LinkRejected("the hub answered 401: this credential is wrong, or its worker was unlinked.")
        case 426:
            raise LinkRejected("the hub runs another version of Barry. Install that one here.")
    raise ConnectionError("it is not ready")
