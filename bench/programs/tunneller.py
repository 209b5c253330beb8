"""`tunneller.py HOST:PORT`: a client of the proxy that its environment names.

For the line `download N` it prints megabytes a second, and for `set-up N`, tunnels a second.
"""

import base64
import os
import socket
import sys
import time
from urllib.parse import unquote, urlsplit

PROXY = urlsplit(os.environ["https_proxy"])
LOGIN = base64.b64encode(unquote(f"{PROXY.username}:{PROXY.password}").encode()).decode()
HEADERS = f"Host: {sys.argv[1]}\r\n" + f"Proxy-Authorization: Basic {LOGIN}\r\n" * bool(PROXY.username)
CONNECT = f"CONNECT {sys.argv[1]} HTTP/1.1\r\n{HEADERS}\r\n".encode()
ADDRESS = ("127.0.0.1", PROXY.port)
WORDS = b"sixteen bytes..."


def open_tunnel() -> socket.socket:
    proxy = socket.socket()
    proxy.connect(ADDRESS)
    proxy.sendall(CONNECT)
    head = b""
    while not head.endswith(b"\r\n\r\n") and (more := proxy.recv(4096)):
        head += more
    if b" 200 " not in head:
        raise SystemExit(f"the proxy answered {head!r}")
    return proxy


def download(megabytes: int) -> None:
    buffer, total = bytearray(1 << 20), 0
    with open_tunnel() as tunnel:
        tunnel.sendall(b"download %d" % megabytes)
        while total < megabytes * 1_000_000 and (size := tunnel.recv_into(buffer)):
            total += size
    if total != megabytes * 1_000_000:
        raise SystemExit(f"only {total} bytes arrived")


def set_up(tunnels: int) -> None:
    for _ in range(tunnels):
        with open_tunnel() as tunnel:
            tunnel.sendall(WORDS)
            if (echo := tunnel.recv(64)) != WORDS:
                raise SystemExit(f"the origin answered {echo!r}")


if __name__ == "__main__":
    for job, count in map(str.split, sys.stdin):
        start = time.perf_counter()
        {"download": download, "set-up": set_up}[job](int(count))
        print(int(count) / (time.perf_counter() - start), flush=True)
