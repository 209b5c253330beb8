"""An MCP server on stdio that is really a relay to the session's socket.

When the connection drops, the requests in flight fail. The next request reconnects and replays the handshake,
so the harness never has to.
"""

from __future__ import annotations

import json
import os
import re
import socket
import sys
import threading
from contextlib import suppress

TYPE_CHECKING = False  # every launch waits for this program, and `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any, BinaryIO

GREETING_SECONDS = 10
DRAIN_SECONDS = 30
LONGEST_LINE = 32 << 20
HANDSHAKE = ("initialize", "notifications/initialized")
# Every answer from the daemon starts like this, so its id can be read without parsing a large result.
ANSWER = re.compile(rb'\{"jsonrpc":"2\.0","id":(-?[0-9]+|"(?:[^"\\]|\\.)*"),')


def id_and_method(line: bytes) -> tuple[Any, Any]:
    """A message's id and method. A line that isn't a message has neither, and the daemon reports the error."""
    with suppress(ValueError, RecursionError, AttributeError):
        message = json.loads(line)
        id = message.get("id")
        if message.get("method") == "notifications/cancelled":
            id = message.get("params", {}).get("requestId")
        return id if isinstance(id, int | str) else None, message.get("method")
    return None, None


class Relay:
    def __init__(self, address: str, token: bytes, output: BinaryIO) -> None:
        self._address, self._token, self._output = address, token, output
        self._daemon: socket.socket | None = None
        self._handshake: dict[str, bytes] = {}
        self._in_flight: set[int | str] = set()
        self._changed = threading.Condition()

    def forward(self, line: bytes) -> None:
        id, method = id_and_method(line)
        is_request = id is not None and method not in (None, "notifications/cancelled")
        try:
            if self._daemon is None and is_request:
                self._connect(replay=method != "initialize")
        except OSError as error:
            self.fail(id, f"Barry can't be reached ({error}). Ask the user to run `barry up`, then try again.")
            return
        if method in HANDSHAKE:
            self._handshake[method] = line
        with self._changed:
            daemon = self._daemon
            if is_request:
                self._in_flight.add(id)
            elif method:
                self._in_flight.discard(id)
        if daemon is None:
            self._fail_in_flight()
            return
        with suppress(OSError):  # the other thread sees the drop, and fails what was in flight
            daemon.sendall(line)

    def fail(self, id: int | str | None, reason: str) -> None:
        answer = {"jsonrpc": "2.0", "id": id, "error": {"code": -32603, "message": reason}}
        self._write(json.dumps(answer).encode() + b"\n")

    def drain(self) -> None:
        """A client that has sent its last request is still owed the answers."""
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight, DRAIN_SECONDS)

    def _connect(self, *, replay: bool) -> None:
        daemon = socket.socket(socket.AF_UNIX)
        try:
            daemon.settimeout(GREETING_SECONDS)
            daemon.connect(self._address)
            lines = daemon.makefile("rb", 1 << 18)
            if lines.readline() != b"ready\n":
                raise ConnectionError("it hung up")
            daemon.sendall(self._token + b"\n")
            for method, line in self._handshake.items() if replay else ():
                daemon.sendall(line)
                if method == "initialize" and not lines.readline():  # the client has had this answer already
                    raise ConnectionError("it hung up")
        except OSError:
            daemon.close()
            raise
        daemon.settimeout(None)
        self._daemon = daemon
        threading.Thread(target=self._relay_answers, args=(daemon, lines), daemon=True).start()

    def _relay_answers(self, daemon: socket.socket, lines: BinaryIO) -> None:
        with suppress(OSError), daemon, lines:
            while (line := lines.readline()).endswith(b"\n"):
                with self._changed:
                    self._write(line)
                    if answered := ANSWER.match(line):
                        self._in_flight.discard(json.loads(answered[1]))
                        self._changed.notify_all()
        with self._changed:
            self._fail_in_flight()
            self._daemon = None

    def _fail_in_flight(self) -> None:
        with self._changed:
            while self._in_flight:
                self.fail(self._in_flight.pop(), "Barry restarted during this call, which may or may not have run.")
            self._changed.notify_all()

    def _write(self, line: bytes) -> None:
        with self._changed:
            self._output.write(line)
            self._output.flush()


def relay_standard_streams(address: str, token: bytes) -> None:
    """Until the input ends. The streams are not `sys`'s, whose locks the interpreter takes as it exits."""
    relay = Relay(address, token, open(1, "wb", closefd=False))  # noqa: SIM115
    read = open(0, "rb", 1 << 16, closefd=False).readline  # noqa: SIM115
    while line := read(LONGEST_LINE + 1):
        if len(line) > LONGEST_LINE and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n"):
                line = read(1 << 20)
            relay.fail(None, "the message is over Barry's limit of 32 MiB")
        elif line.strip():
            relay.forward(line.removesuffix(b"\n") + b"\n")
    relay.drain()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        os.chdir(os.path.dirname(sys.argv[1]))  # the whole path may be too long for a socket
        relay_standard_streams(os.path.basename(sys.argv[1]), os.environb.get(b"BARRY_SESSION_TOKEN", b""))
    os._exit(0)  # the thread that relays answers may hold a lock that a normal exit would wait for
