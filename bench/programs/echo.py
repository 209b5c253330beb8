"""`echo.py blocking|epoll SOCKET`: the floors under the bus. One sends bytes back; the other decodes them first."""

import select
import socket
import sys

import msgspec


class Ask(msgspec.Struct, tag="ask"):
    id: int
    request: msgspec.Raw
    on_behalf_of: None


def blocking(listener: socket.socket) -> None:
    client, _ = listener.accept()
    while data := client.recv(1 << 16):
        client.sendall(data)


def epoll(listener: socket.socket) -> None:
    decode, encode = msgspec.msgpack.Decoder(Ask).decode, msgspec.msgpack.Encoder().encode
    poller, clients = select.epoll(), dict[int, socket.socket]()
    poller.register(listener, select.EPOLLIN)
    while True:
        for descriptor, _ in poller.poll():
            if not (client := clients.get(descriptor)):
                client, _ = listener.accept()
                clients[client.fileno()] = client
                poller.register(client, select.EPOLLIN)
            elif data := client.recv(1 << 16):
                body = encode(decode(data[4:]))
                client.send(len(body).to_bytes(4) + body)
            else:
                clients.pop(descriptor).close()


if __name__ == "__main__":
    server = socket.create_server(sys.argv[2], family=socket.AF_UNIX, backlog=1000)
    print("listening", flush=True)
    {"blocking": blocking, "epoll": epoll}[sys.argv[1]](server)
