"""The test upstream, as a bag's server."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

PROGRAM = [sys.executable, str(Path(__file__).with_name("upstream_server.py"))]


def stdio_server(**more):
    return {"command": PROGRAM[0], "args": PROGRAM[1:]} | more


def pack_servers(world, name="up", manifest=None, identity="", **servers):
    folder = world.bag(
        name, "".join(f"{key}: {json.dumps(it)}\n" for key, it in ({"mcp": servers} | (manifest or {})).items())
    )
    world.identity(f"bags: [{name}]\ntraits: [{name}]\n{identity}")
    return folder


@contextmanager
def http_server(port=0, **environment):
    with (
        socket.create_server(("127.0.0.1", port)) as listener,
        subprocess.Popen([*PROGRAM, str(listener.fileno())], pass_fds=[listener.fileno()], env=environment) as process,
    ):
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()


def serve_over_http(world, *arguments):
    """A session at `/mcp`: its URL and headers."""
    return json.loads(world.start("mcp", "--http", *arguments).stdout.readline())
