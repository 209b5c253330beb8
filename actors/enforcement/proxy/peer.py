"""One side of an HTTP/1.1 conversation: h11, on a socket."""

import socket

import h11

from barry.ipc import sockets

HEAD_BYTES = 64 << 10


class Peer:
    def __init__(self, sock: socket.socket, our_role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.socket = sock
        self.http = h11.Connection(our_role, max_incomplete_event_size=HEAD_BYTES - 1)

    async def receive(self, max_bytes: int = HEAD_BYTES) -> object:
        """The next h11 event. Raises `h11.RemoteProtocolError` and `OSError`."""
        bytes_left = HEAD_BYTES - len(self.http.trailing_data[0])  # h11 measures only a head that is still incomplete
        while (event := self.http.next_event()) is h11.NEED_DATA:
            data = await sockets.receive(self.socket, max(1, min(max_bytes, bytes_left)))
            bytes_left -= len(data)
            self.http.receive_data(data)
        return event

    async def send(self, *events: h11.Event) -> None:
        await sockets.send_all(self.socket, b"".join(self.http.send(event) or b"" for event in events))
