"""Turns a stream of bytes into whole messages, and back.

The bus uses frames: four bytes of big-endian length, then that much msgpack. MCP and the gate use lines.
Both readers refuse an oversized message before they have buffered it.
"""

import msgspec

MAX_MESSAGE = 32 << 20
_HEADER = 4


class ProtocolError(Exception):
    """The peer broke the protocol. Its connection can't be used again."""


class TooLarge(ProtocolError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"a message is over the limit of {limit:,} bytes")


def _plain(value: object) -> str:
    if isinstance(value, str):  # a subclass, such as the manifests' located text
        return str(value)
    raise NotImplementedError(type(value))


encode = msgspec.msgpack.Encoder(enc_hook=_plain).encode


def frame(message: object) -> bytes:
    body = encode(message)
    if len(body) > MAX_MESSAGE:
        raise TooLarge(MAX_MESSAGE)
    return len(body).to_bytes(_HEADER) + body


class _Reader:
    def __init__(self, limit: int = MAX_MESSAGE) -> None:
        self.limit = limit
        self._buffer = bytearray()

    def feed(self, data: bytes | bytearray | memoryview) -> None:
        self._buffer += data

    @property
    def buffered(self) -> int:
        return len(self._buffer)


class FrameReader(_Reader):
    def take(self) -> bytes | None:
        """The next frame's body, or None until all of it has been fed."""
        buffer = self._buffer
        if len(buffer) < _HEADER:
            return None
        end = _HEADER + int.from_bytes(buffer[:_HEADER])
        if end - _HEADER > self.limit:
            raise TooLarge(self.limit)
        if len(buffer) < end:
            return None
        body = bytes(memoryview(buffer)[_HEADER:end])
        del buffer[:end]
        return body


class LineReader(_Reader):
    _searched = 0
    """How much of the buffer is known to hold no newline."""

    def take(self) -> bytes | None:
        """The next line without its newline, or None until all of it has been fed."""
        buffer = self._buffer
        end = buffer.find(b"\n", self._searched)
        if (len(buffer) if end < 0 else end) > self.limit:
            raise TooLarge(self.limit)
        if end < 0:
            self._searched = len(buffer)
            return None
        line = bytes(memoryview(buffer)[:end])
        del buffer[: end + 1]
        self._searched = 0
        return line
