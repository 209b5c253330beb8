"""A connection's bytes, plain or inside TLS."""

import socket
import ssl
from contextlib import suppress

import trio

from barry.ipc import sockets

BATCH_BYTES = 1 << 20
_RECORD_BYTES = 1 << 14
"""No read returns more, and each allocates as much as it asks for."""


class Stream:
    def __init__(self, sock: socket.socket, already_read: bytes = b"") -> None:
        self.socket, self._already_read = sock, already_read

    async def receive(self, max_bytes: int) -> bytes:
        """Returns no bytes once the peer has finished sending."""
        if not self._already_read:
            return await sockets.receive(self.socket, max_bytes)
        data, self._already_read = self._already_read[:max_bytes], self._already_read[max_bytes:]
        return data

    async def send_all(self, data: bytes) -> None:
        await sockets.send_all(self.socket, data)

    async def finish_sending(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)


class TlsStream(Stream):
    """`trio.SSLStream` returns one 16 KiB record for each trip through the event loop, which halves a download's speed.

    Every failure is an `OSError`.
    """

    def __init__(
        self, sock: socket.socket, context: ssl.SSLContext, already_read: bytes = b"", *, server_name: str | None = None
    ) -> None:
        """Without `server_name`, this is the server's side."""
        super().__init__(sock, already_read)
        self._incoming, self._outgoing, self._one_sender = ssl.MemoryBIO(), ssl.MemoryBIO(), trio.StrictFIFOLock()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)

    async def shake_hands(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
                return await self._flush()
            except ssl.SSLWantReadError:
                await self._flush()
                await self._fill(_RECORD_BYTES)
            except ssl.SSLError:
                await self._flush()  # the alert that says why
                raise

    async def receive(self, max_bytes: int) -> bytes:
        records: list[bytes] = []
        while max_bytes > 0:
            try:
                if not (record := self._tls.read(min(max_bytes, _RECORD_BYTES))):
                    break
            except ssl.SSLWantReadError:
                if records:
                    break
                await self._fill(max(max_bytes, _RECORD_BYTES))
            except ssl.SSLEOFError:  # many peers hang up without TLS's own goodbye. HTTP's framing shows a cut
                break
            else:
                records.append(record)
                max_bytes -= len(record)
        return b"".join(records)

    async def send_all(self, data: bytes) -> None:
        if data:
            self._tls.write(data)
            await self._flush()

    async def finish_sending(self) -> None:
        with suppress(OSError):
            with suppress(ssl.SSLWantReadError):
                self._tls.unwrap()
            await self._flush()
        await super().finish_sending()

    async def _fill(self, max_bytes: int) -> None:
        if data := await super().receive(max_bytes):
            self._incoming.write(data)
        else:
            self._incoming.write_eof()

    async def _flush(self) -> None:
        async with self._one_sender:
            await super().send_all(self._outgoing.read())
