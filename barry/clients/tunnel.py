"""`tunnel.py PROXY_PORT HOST PORT`: joins its standard streams to a host, through the session's proxy.

It is ssh's `ProxyCommand` in a sandbox.
"""

import io
import os
import socket
import sys
import threading
from contextlib import suppress

CHUNK = 1 << 16


def send_input(proxy: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, CHUNK):
            proxy.sendall(data)
        proxy.shutdown(socket.SHUT_WR)


def connect(proxy_port: str, host: str, port: str) -> str | None:
    """Returns the proxy's reason, if it refuses."""
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    proxy = socket.create_connection(("127.0.0.1", int(proxy_port)))
    proxy.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    proxy.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
    answer = io.BufferedReader(socket.SocketIO(proxy, "rb"))
    status = answer.readline().split()[1:2]
    while answer.readline().strip():
        pass
    if status != [b"200"]:
        return answer.read().decode(errors="replace").strip() or "barry: the proxy hung up."
    threading.Thread(target=send_input, args=(proxy,), daemon=True).start()
    while data := answer.read1(CHUNK):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    return None


if __name__ == "__main__":
    try:
        sys.exit(connect(*sys.argv[1:]))
    except OSError as error:
        sys.exit(f"barry: the tunnel broke ({error}).")
