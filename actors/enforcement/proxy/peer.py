"""One side of an HTTP/1.1 conversation: h11, on a stream."""

import h11

from barry.actors.enforcement.proxy.streams import BATCH_BYTES, Stream

HEAD_BYTES = 64 << 10


class Peer:
    def __init__(self, stream: Stream, our_role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.http = h11.Connection(our_role, max_incomplete_event_size=HEAD_BYTES - 1)

    async def receive(self, max_bytes: int = BATCH_BYTES) -> object:
        """The next h11 event. Raises `h11.RemoteProtocolError` and `OSError`."""
        is_body = self.http.their_state is h11.SEND_BODY
        # h11 measures only a head that is still incomplete.
        bytes_left = BATCH_BYTES if is_body else HEAD_BYTES - len(self.http.trailing_data[0])
        while (event := self.http.next_event()) is h11.NEED_DATA:
            data = await self.stream.receive(max(1, min(max_bytes, bytes_left)))
            bytes_left -= len(data)
            self.http.receive_data(data)
        return event

    async def peek(self, size: int) -> bytes:
        """The next bytes, or fewer if the stream ends."""
        while len(self.http.trailing_data[0]) < size and not self.http.trailing_data[1]:
            self.http.receive_data(await self.stream.receive(BATCH_BYTES))
        return self.http.trailing_data[0][:size]

    async def send(self, *events: h11.Event) -> None:
        await self.stream.send_all(b"".join(self.http.send(event) or b"" for event in events))
