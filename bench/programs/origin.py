"""`origin.py ADDRESS`: prints its port. A client that says `download N` gets N megabytes, and any other an echo."""

import socket
import sys
import threading
from contextlib import suppress

MEGABYTE = bytes(1_000_000)


def download(client: socket.socket, megabytes: int) -> None:
    with client, suppress(OSError):
        for _ in range(megabytes):
            client.sendall(MEGABYTE)
        client.recv(1)  # srt drops the end of a download if the origin hangs up first


if __name__ == "__main__":
    listener = socket.create_server((sys.argv[1], 0), backlog=1000)
    print(listener.getsockname()[1], flush=True)
    while True:
        client, _ = listener.accept()
        if (said := client.recv(64)).startswith(b"download "):
            threading.Thread(target=download, args=(client, int(said.split()[1])), daemon=True).start()
        else:
            with client:
                client.send(said)
