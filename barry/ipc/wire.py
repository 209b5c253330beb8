"""Frames over a Unix socket, for the processes that talk to the daemon from outside it."""

import socket
from pathlib import Path

import trio

from barry.home import socket_address
from barry.protocol.framing import FrameReader, frame


def listen(path: Path) -> socket.socket:
    """Replaces whatever is at `path`, so the caller must be the only one entitled to it."""
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    try:
        with socket_address(path) as address:
            listener.bind(address)
        listener.listen(socket.SOMAXCONN)
    except OSError:
        listener.close()
        raise
    return listener


async def dial(path: Path) -> "FrameStream":
    """Raises `OSError` if nobody listens."""
    with socket_address(path) as address:
        return FrameStream(await trio.open_unix_socket(address))


class FrameStream:
    def __init__(self, stream: "trio.SocketStream | trio.SSLStream[trio.SocketStream]") -> None:
        self.socket = (stream if isinstance(stream, trio.SocketStream) else stream.transport_stream).socket
        self._stream = stream
        self._reader = FrameReader()
        self._sending = trio.Lock()

    async def send(self, message: object) -> None:
        """A peer that is gone is noticed by the next `receive`."""
        data = frame(message)
        async with self._sending:
            try:
                await self._stream.send_all(data)
            except (trio.BrokenResourceError, trio.ClosedResourceError):
                return

    async def receive(self) -> bytes | None:
        """The next frame's body, or None once the peer is gone."""
        while (body := self._reader.take()) is None:
            try:
                data = await self._stream.receive_some(1 << 18)
            except trio.BrokenResourceError:
                return None
            if not data:
                return None
            self._reader.feed(data)
        return body

    def close(self) -> None:
        self.socket.close()
