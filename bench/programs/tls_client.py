"""`tls_client.py HOST PORT`: logs in with `$KEY` on one connection, through any proxy that its environment names.

For the line `requests N` it prints the seconds that each took, and for `download N`, megabytes a second.
"""

import base64
import os
import sys
import time
from http.client import HTTPSConnection
from urllib.parse import urlsplit


def connect(host: str, port: int) -> HTTPSConnection:
    if not (proxy := urlsplit(os.environ.get("https_proxy", ""))).hostname:
        return HTTPSConnection(host, port)
    connection = HTTPSConnection(proxy.hostname, proxy.port)
    login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
    connection.set_tunnel(host, port, {"Proxy-Authorization": f"Basic {login}"})
    return connection


def seconds_to_get(connection: HTTPSConnection, megabytes: int) -> float:
    start, total = time.perf_counter(), 0
    connection.request("GET", f"/{megabytes}", headers={"Authorization": f"Bearer {os.environ['KEY']}"})
    answer = connection.getresponse()
    while data := answer.read(1 << 20):
        total += len(data)
    if (answer.status, total) != (200, megabytes * 1_000_000):
        raise SystemExit(f"the answer was {answer.status}, with {total} bytes")
    return time.perf_counter() - start


if __name__ == "__main__":
    kept = connect(sys.argv[1], int(sys.argv[2]))
    for job, count in map(str.split, sys.stdin):
        if job == "requests":
            print(*(seconds_to_get(kept, 0) for _ in range(int(count))), flush=True)
        else:
            print(int(count) / seconds_to_get(kept, int(count)), flush=True)
